//! The children of nodes, and of the programs that nodes run.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::thread::sleep;

use rerace::{Sim, always, ms, secs};

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(std::env::temp_dir());
    shell
}

#[rerace::test(seeds = 5)]
fn a_node_starts_children_with_command(sim: Sim) {
    let mut child = shell("sleep 3600; tr a-z A-Z; exit $CODE");
    let mut child = child.env("CODE", "3").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"quiet").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(3), &b"QUIET"[..]));
    assert!(sim.now() >= secs(3600));
    assert_eq!(Command::new("no-such-program").status().unwrap_err().kind(), ErrorKind::NotFound);
}

#[rerace::test(seeds = 5)]
async fn so_does_tokio_and_it_can_kill_them() {
    let mut child = tokio::process::Command::new("sleep").arg("100").spawn().unwrap();
    assert!(tokio::time::timeout(secs(1), child.wait()).await.is_err());
    child.kill().await.unwrap();
    assert_eq!(tokio::process::Command::from(shell("echo hello")).output().await.unwrap().stdout, b"hello\n");
}

#[rerace::test(seeds = 3)]
fn a_crash_ends_every_process_of_its_node(sim: Sim) {
    let node = sim.node("a").exec(&shell("(setsid sh -c 'sleep 2; touch late' &); touch early; sleep 10"));
    sleep(secs(1));
    node.crash().keep();
    sleep(secs(5));
    assert_eq!(["early", "late"].map(|name| std::env::temp_dir().join(name).exists()), [true, false]);
}

#[rerace::test(seeds = 100, known_failure = "no-lost-update")]
fn a_race_between_processes_is_found() {
    let script =
        "echo 0 >n; add() { read n <n; echo $((n + 1)) >n.$1; mv n.$1 n; }; add a; add b & sleep 0; add c; wait";
    assert!(shell(script).status().unwrap().success());
    always!("no-lost-update", std::fs::read_to_string(std::env::temp_dir().join("n")).unwrap() == "3\n");
}

#[rerace::test(seeds = 3)]
#[ignore = "needs redis-server: apt install redis-server"]
fn redis_forks_for_a_snapshot_and_comes_back_from_it(sim: Sim) {
    let (node, mut redis) = (sim.node("redis"), Command::new("redis-server"));
    node.exec(redis.args(["--protected-mode", "no"]).current_dir(node.disk().path()));
    let ask = |command: &str| {
        sleep(secs(1));
        let (mut socket, mut reply) = (TcpStream::connect("redis:6379").unwrap(), [0; 256]);
        socket.write_all(format!("{command}\r\n").as_bytes()).unwrap();
        sleep(ms(100));
        let count = socket.read(&mut reply).unwrap();
        String::from_utf8_lossy(&reply[..count]).into_owned()
    };
    assert_eq!(ask("INCR n\r\nBGSAVE\r\nINCR n"), ":1\r\n+Background saving started\r\n:2\r\n");
    sleep(secs(1));
    node.crash().heal();
    assert_eq!(ask("INCR n"), ":2\r\n");
}

#[rerace::test(seeds = 3)]
#[ignore = "needs nginx: apt install nginx-light"]
fn nginx_serves_from_its_workers_and_stops_them(sim: Sim) {
    const SETTINGS: &str = "daemon off; worker_processes 2; pid pid; events {} http { access_log off;
        client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
        server { listen 8080; return 200 $pid; } }";
    std::fs::write(sim.scratch().join("settings"), SETTINGS).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    let node = sim.node("web").exec(nginx.args(["-e", "stderr", "-c", "settings", "-p"]).arg(sim.scratch()));
    sleep(secs(1));
    let mut socket = TcpStream::connect("web:8080").unwrap();
    socket.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let (reply, master) =
        (std::io::read_to_string(socket).unwrap(), std::fs::read_to_string(sim.scratch().join("pid")));
    assert!(reply.starts_with("HTTP/1.1 200") && !reply.ends_with(master.unwrap().trim()), "{reply}");
    node.signal(libc::SIGQUIT);
    sleep(secs(1));
    assert!(TcpStream::connect("web:8080").is_err());
}

#[rerace::test(seeds = 3)]
fn a_child_that_has_ended_is_listed_until_it_is_waited_for() {
    let mut child = Command::new("true").spawn().unwrap();
    sleep(secs(1));
    let (pid, folder) = (child.id().to_string(), format!("/proc/{}", child.id()));
    let is_listed = || std::fs::read_dir("/proc").unwrap().any(|entry| entry.unwrap().file_name() == *pid);
    assert!(is_listed() && std::fs::read_to_string(format!("{folder}/stat")).unwrap().contains("(true) Z"));
    child.wait().unwrap();
    assert!(!is_listed() && !std::fs::exists(folder).unwrap());
}
