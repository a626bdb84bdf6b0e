//! The helper's end of [`sinter_job::protocol`].

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use sinter_job::Output;
use sinter_job::protocol::{self, GREETING, Reply, Request};

use crate::llvm::{Context, process};
use crate::run::run;
use crate::tools::use_tool;

/// The process's first standard output. It is static for the sake of LLVM's fatal errors.
static REPLIES: OnceLock<File> = OnceLock::new();

/// The input that a fatal error would be about, if it has a name.
static SUBJECT: Mutex<String> = Mutex::new(String::new());

/// Answers the requests on standard input, and ends the process when it closes.
pub fn serve() -> io::Result<()> {
    // What LLVM or a plugin prints must not get among the replies.
    let replies = File::from(rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?);
    rustix::stdio::dup2_stdout(io::stderr())?;
    let mut replies = REPLIES.get_or_init(|| replies);
    replies.write_all(GREETING.as_bytes())?;
    // When memory runs out, the kernel should pick a worker, whose Job can run again.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");

    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        while let Ok(request) = protocol::receive::<Request>(io::stdin().lock()) {
            let _ = sender.send(request);
        }
        process::exit_now(0)
    });

    process::initialize(|message| {
        let message = format!("{}{message}", SUBJECT.lock().unwrap());
        let _ = protocol::send(REPLIES.wait(), &Reply::Fatal(message));
        process::exit_now(1)
    });
    let mut cpu_reported = Duration::ZERO;
    for request in requests {
        let (mut reply, context) = answer(request);
        if let Reply::Output(output) = &mut reply
            && let Some(usage) = &mut output.usage
        {
            let cpu = clock_gettime(ClockId::ProcessCPUTime)
                .try_into()
                .unwrap_or(cpu_reported);
            usage.cpu = cpu - std::mem::replace(&mut cpu_reported, cpu);
            usage.peak_bytes = sinter_job::peak_bytes();
        }
        if protocol::send(replies, &reply).is_err() {
            process::exit_now(0);
        }
        drop(context);
    }
    Ok(())
}

/// Runs the Job in a reproducer, in this process, where a debugger can watch.
pub fn replay(reproducer: &Path) -> io::Result<Output> {
    let request = protocol::receive(File::open(reproducer)?)?;
    process::initialize(|message| {
        eprintln!("sinter-llvm: error: {message}");
        process::exit_now(1)
    });
    match answer(request).0 {
        Reply::Output(output) => Ok(*output),
        Reply::Failed(message) => Err(io::Error::other(message)),
        _ => Err(io::Error::other("it holds no Job")),
    }
}

/// Returns the context too, because freeing it can wait until the reply is out.
fn answer(request: Request) -> (Reply, Context) {
    let context = Context::new(match &request {
        Request::Run { options, .. } => options.save_temps,
        Request::Tool { .. } => true,
    });
    let reply = match request {
        Request::Run {
            options,
            job,
            dwo_path,
        } => {
            SUBJECT.lock().unwrap().clear();
            run(&context, &options, &job, dwo_path.as_ref())
                .map(Box::new)
                .map(Reply::Output)
        }
        Request::Tool { tool, name, input } => {
            *SUBJECT.lock().unwrap() = format!("{name}: ");
            use_tool(&context, tool, &name, &input)
        }
    };
    (reply.unwrap_or_else(Reply::Failed), context)
}
