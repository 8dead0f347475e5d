//! No test runs for real, whatever cargo is set to do, and no signal leaves anything behind.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::{fs, io};

use rerace_driver::Ran;

use crate::{Project, RACE};

const MARKS: &str = r#"#[test] fn leaves_a_mark() { std::fs::write("mark", "").unwrap() }"#;

#[test]
fn a_test_that_fails_in_every_seed_reaches_no_real_server_or_file() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let library = format!(
        r#"#[test] fn needs_a_server() {{
            std::fs::rename("config", "config.aside").unwrap();
            std::net::TcpStream::connect("{}").unwrap();
        }}"#,
        server.local_addr().unwrap()
    );
    let project = Project::new(&library, "");
    project.write("config", "x");
    project.run("test --seeds 0..20").exits(1).says("1 failed in every seed");
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    assert!(project.path("config").exists() && !project.path("seeds").exists());
}

#[test]
fn a_runner_of_any_form_in_cargos_configuration_is_passed_over() {
    const KEY: &str = "target.x86_64-unknown-linux-gnu.runner";
    let project = Project::new(MARKS, "");
    for line in [format!("{KEY} = 'env A=1'"), format!("{KEY} = ['env']"), "target.'cfg(unix)'.runner = 'env'".into()] {
        project.write(".cargo/config.toml", &line);
        project.run("test --seeds 0..1").exits(0).says("1 passed");
    }
    project.run(&format!("test --seeds 0..1 --config {KEY}='env'")).exits(0);
    Ran::of(project.command("test --seeds 0..1").env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", "env")).exits(0);
    assert!(!project.path("mark").exists());
}

#[test]
fn tests_that_cargo_builds_for_another_target_are_refused_and_never_run() {
    let project = Project::new(MARKS, "");
    // It stands in for a machine that has the target, and whose binaries for it can run.
    let wrapper = "#!/bin/sh\nfor word; do shift; [ \"$word\" = x86_64-unknown-linux-musl ] && word=x86_64-unknown-linux-gnu\n\
                   set -- \"$@\" \"$word\"; done\nexec \"$@\"\n";
    project.write("wrapper", wrapper);
    fs::set_permissions(project.path("wrapper"), fs::Permissions::from_mode(0o755)).unwrap();
    project
        .write(".cargo/config.toml", "build.target = 'x86_64-unknown-linux-musl'\nbuild.rustc-wrapper = './wrapper'");
    project.run("list").exits(2).says("simulations run only on x86-64 Linux with glibc");
    assert!(!project.path("mark").exists());
}

#[test]
fn a_hangup_or_a_kill_keeps_the_failure_and_leaves_no_temporary_file() {
    let project = Project::new(RACE, "");
    fs::create_dir(project.path("tmp")).unwrap();
    for signal in [libc::SIGHUP, libc::SIGKILL] {
        let mut command = project.command(&format!("test --keep-going --seeds 0..1000000000 --save-dir {signal}"));
        let command = command.env("TMPDIR", project.path("tmp")).stdout(Stdio::null()).stderr(Stdio::piped());
        // SAFETY: `signal` may be called after a fork. Under `nohup` the sweep would ignore a hangup, and never end.
        let command = unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut sweep = command.spawn().unwrap();
        let mut said = BufReader::new(sweep.stderr.take().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().starts_with("found panic")));
        // SAFETY: the process is our own child, and has not been waited for.
        assert_eq!(unsafe { libc::kill(sweep.id() as i32, signal) }, 0);
        sweep.wait().unwrap();
        project.run(&format!("replay {signal}")).exits(1).says("the test panicked");
        assert_eq!(project.path("tmp").read_dir().unwrap().count(), 0);
    }
}
