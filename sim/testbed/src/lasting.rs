//! Programs that leave something behind for the next seed to trip over.

use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rerace::{Fixture, Scenario, Sim};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let dirty = |sim: Sim| {
        rerace::always!("starts-empty", fs::read_dir(sim.scratch())?.next().is_none());
        fs::create_dir_all(sim.scratch().join("left/behind"))?;
        abort_if_odd(sim);
        anyhow::Ok(())
    };
    vec![
        Scenario::blocking("scratch", dirty),
        Scenario::blocking("fixture", abort_if_odd).fixture(RecordingFixture),
        Scenario::blocking("busy-server", |_| ()).fixture(BusyServer(None)),
    ]
}

fn abort_if_odd(sim: Sim) {
    if sim.seed() % 2 == 1 {
        std::process::abort();
    }
}

/// Writes down each call in the working folder.
struct RecordingFixture;

fn write(entry: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
    Ok(writeln!(File::options().append(true).create(true).open("diary")?, "{entry}")?)
}

impl Fixture for RecordingFixture {
    fn name(&self) -> &str {
        "diary"
    }

    fn set_up(&mut self, _: &Path) -> Result<String, Box<dyn Error + Send + Sync>> {
        if std::env::var_os("DIARY_IS_BROKEN").is_some() {
            return Err("no ink".into());
        }
        write("set up").map(|()| String::new())
    }

    fn reset(&mut self) -> Result<(), Box<dyn Error + Send + Sync>> {
        write("reset")
    }

    fn tear_down(&mut self) {
        write("tear down").expect("the diary can be written");
    }
}

/// A server that is still running after a process of its own has spent a second of CPU time.
struct BusyServer(Option<Child>);

impl Fixture for BusyServer {
    fn name(&self) -> &str {
        "busy"
    }

    fn set_up(&mut self, _: &Path) -> Result<String, Box<dyn Error + Send + Sync>> {
        let script = "(ulimit -t 1; while :; do :; done); echo; read -r _";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        self.0.insert(shell.spawn()?).stdout.take().ok_or("no pipe")?.read_exact(&mut [0])?;
        Ok(String::new())
    }

    fn reset(&mut self) -> Result<(), Box<dyn Error + Send + Sync>> {
        Ok(())
    }

    fn tear_down(&mut self) {
        // `wait` closes the shell's standard input first.
        self.0.take().map(|mut shell| shell.wait());
    }
}
