//! The steps that only LLVM can take. No helper process starts unless one of them is needed.

use std::sync::Mutex;

use anyhow::Result;
use sinter_job::{Helper, Tools};

/// Helper processes that are between requests. There is at most one for each thread.
#[derive(Default)]
pub struct Helpers {
    idle: Mutex<Vec<Tools>>,
}

impl Helpers {
    /// Starts a process now, so that LLVM loads during the link.
    pub fn prepare(&self) -> Result<()> {
        self.with(|_| Ok(()))
    }

    pub fn with<R>(
        &self,
        work: impl FnOnce(&mut Tools) -> Result<R, sinter_job::Error>,
    ) -> Result<R> {
        let idle = self.idle.lock().expect("no holder panics").pop();
        let mut tools = match idle {
            Some(tools) => tools,
            None => Tools::start(&Helper::find()?)?,
        };
        let result = work(&mut tools);
        self.idle.lock().expect("no holder panics").push(tools);
        Ok(result?)
    }
}
