//! The build system's tokens for parallel work.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use jobserver::{Acquired, Client, HelperThread};

/// The jobserver of make, Cargo or Ninja.
#[derive(Clone, Debug)]
pub struct Jobserver(Client);

impl Jobserver {
    /// The jobserver that the environment names, if it is reachable.
    ///
    /// Call this before opening any file: make may name descriptors that it has closed, and a
    /// pipe of ours under the same number would be taken for the jobserver's.
    #[allow(unsafe_code)]
    pub fn inherit() -> Option<Jobserver> {
        // SAFETY: the client checks that the descriptors are open pipes and works on duplicates,
        // so it closes nothing that belongs to others.
        unsafe { Client::from_env_ext(true) }
            .client
            .ok()
            .map(Jobserver)
    }

    /// Starts to wait for `count` tokens.
    pub(super) fn request(&self, count: usize) -> Option<Tokens> {
        let (sender, granted) = mpsc::channel();
        let forward = move |token: std::io::Result<Acquired>| {
            if let Ok(token) = token {
                let _ = sender.send(token);
            }
        };
        let thread = self.0.clone().into_helper_thread(forward).ok()?;
        (0..count).for_each(|_| thread.request_token());
        Some(Tokens {
            thread,
            granted: Mutex::new(granted),
        })
    }
}

impl From<Client> for Jobserver {
    fn from(client: Client) -> Self {
        Jobserver(client)
    }
}

/// Dropping it withdraws the open requests and returns the tokens that nobody took.
pub(super) struct Tokens {
    thread: HelperThread,
    granted: Mutex<Receiver<Acquired>>,
}

impl Tokens {
    pub fn take(&self, patience: Duration) -> Option<Acquired> {
        self.granted.lock().unwrap().recv_timeout(patience).ok()
    }

    pub fn request_another(&self) {
        self.thread.request_token();
    }
}
