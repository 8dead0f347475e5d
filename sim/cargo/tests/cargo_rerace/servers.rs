//! Tests that start processes, and those that talk to a server.

use rerace_driver::Ran;

use crate::{Project, result};

const POSTGRES: &str = include_str!("specimens/postgres.rs");
const REDIS: &str = r#"
    use std::io::{Read, Write};
    #[test]
    fn counts_from_what_was_set_up() {
        let url = std::env::var("REDIS_URL").expect("REDIS_URL");
        let mut socket = std::net::TcpStream::connect(url.trim_start_matches("redis://")).unwrap();
        socket.write_all(b"INCR n\r\n").unwrap();
        let mut reply = [0; 5];
        socket.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b":42\r\n");
    }"#;

#[test]
fn children_do_as_they_do_on_linux() {
    let project = Project::new(include_str!("specimens/processes.rs"), "");
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["test", "--lib", "--", "--test-threads=1"]).current_dir(project.path("."));
    Ran::of(cargo.env("CARGO_TARGET_DIR", project.path("target"))).exits(0).says("13 passed");
    project.run("test --seeds 0..3").exits(0).says("13 passed");
    project.run("verify --seeds 3..5 -- --skip thousand --skip compiler").exits(0);
}

#[test]
fn a_test_that_finds_nothing_listening_is_told_of_with_and_saves_no_file() {
    let project = Project::new(POSTGRES, "");
    project.run("test sound_select").exits(3).says("nothing listens on port 5432").says("--with postgres");
    assert!(!project.path("seeds").exists());
    project.run("test --with no-such-server").exits(2).says("apt-get install no-such-server");
    project.run("test --with postgres://db.test/app").exits(2).says("its host is db.test");
    project.run("test sound_select --with false").exits(3).says("--with false failed");
    let mut without = project.command("test --with postgres");
    Ran::of(without.env("RERACE_POSTGRES_BIN", project.path("."))).exits(2).says("has no PostgreSQL");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_runs_beside_the_tests_and_a_stall_inside_a_function_is_found() {
    let project = Project::new(POSTGRES, "");
    project.run("verify sound --with postgres --seeds 0..6").exits(0);
    project.run("test for_ever --with postgres --seeds 0..1").exits(1).says("the test has heard nothing");
    let ran = project.run("test nothing_is_sold --with postgres --seeds 0..200").exits(1);
    ran.says("stalls for").says(" in buy()").says("it takes a slow server");
    // Its file records the server.
    project.run("replay seeds").says(" in buy()");
    std::fs::remove_dir_all(project.path("seeds")).unwrap();
    project.run("test nothing_is_sold --with postgres --seeds 0..200 --set servers=prompt").exits(0);
}

#[test]
#[ignore = "needs redis-server: apt install redis-server"]
fn a_servers_password_is_in_no_report() {
    let library = r#"#[test] fn tells() {
        let url = std::env::var("REDIS_URL").unwrap();
        let drawn = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        assert!(drawn % 2 == 0, "{:?}", url.split([':', '@']).nth(2));
    }"#;
    let project = Project::new(library, "");
    let with = "--with redis://:hunter-22@localhost";
    let swept = project.run(&format!("test -v --seeds 0..20 --json --junit junit.xml {with}")).exits(1);
    swept.says("Some(\"***\")");
    let replayed = project.run("replay seeds --html page.html --perfetto trace.json").exits(1);
    replayed.says("Some(\"***\")");
    let saved = std::fs::read_dir(project.path("seeds/shop/tells")).unwrap().next().unwrap().unwrap().path();
    let files = ["junit.xml", "page.html", "trace.json"].map(|it| project.path(it)).into_iter().chain([saved]);
    let files = files.map(|path| std::fs::read_to_string(path).unwrap());
    for text in [swept.out, swept.err, replayed.out, replayed.err].into_iter().chain(files) {
        assert!(!text.contains("hunter"), "{text}");
    }
    // The file is still one of this command's, even once the password has changed.
    project
        .run("test --seeds 0..1 --json --with redis://:another-one@localhost")
        .exits(1)
        .says("\"as_expected\": false");
}

#[test]
#[ignore = "needs redis-server: apt install redis-server"]
fn a_password_that_the_test_spells_out_stays_in_its_seed_file() {
    let library = r#"#[test] fn logs_in() {
        use std::io::{Read, Write};
        let (mut socket, mut reply) = (std::net::TcpStream::connect("localhost:6379").unwrap(), [0; 3]);
        socket.write_all(b"AUTH hunter-22\r\n").unwrap();
        socket.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"+OK");
        assert!(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) % 2 == 0, "it is odd");
    }"#;
    let project = Project::new(library, "");
    project.run("test --seeds 0..20 --with redis://:hunter-22@localhost").exits(1).says("the seed file has it");
    project.run("replay seeds").exits(1).says("it is odd");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_manifest_names_the_role_and_the_set_up() {
    let keys = r#"[package.metadata.rerace]
        with = "postgres://o%27brien:p%40ss@localhost:5433/my%20%22db%22"
        setup = '''psql -c "CREATE TABLE notes AS SELECT 'hello' AS word"'''
        set = { slow = "2ms" }"#;
    let project = Project::new(POSTGRES, keys);
    let ran = project.run("test finds_what --seeds 0..3 --json").exits(0);
    assert_eq!(result(&ran, "set_up")["params"]["slow"], "2ms");
    project.run("test finds_what --setup false").exits(3).says("--setup failed");
    Project::new(POSTGRES, "[package.metadata.rerace]\nwiht = 'postgres'").run("test").exits(2).says("wiht");
}

#[test]
#[ignore = "needs redis-server: apt install redis-server"]
fn each_seed_finds_redis_as_the_set_up_left_it() {
    let project = Project::new(REDIS, "");
    let arguments = ["--setup", "redis-cli -p 6380 set n 41"];
    Ran::of(project.command("verify --seeds 0..8 --with redis://localhost:6380").args(arguments)).exits(0);
    project.run("test --seeds 0..2").exits(1).says("--with redis");
}
