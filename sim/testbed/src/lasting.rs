//! Programs that leave something behind for the next seed to trip over.

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use rerace::{Fixture, Scenario, Sim};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let dirty = |sim: Sim| {
        rerace::always!("starts-empty", fs::read_dir(sim.scratch())?.next().is_none());
        fs::create_dir_all(sim.scratch().join("left/behind"))?;
        abort_if_odd(sim);
        anyhow::Ok(())
    };
    vec![Scenario::blocking("scratch", dirty), Scenario::blocking("fixture", abort_if_odd).fixture(RecordingFixture)]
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
