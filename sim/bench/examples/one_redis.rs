//! What a seed with one real Redis costs: it starts, grants a lease, and has let it expire a second later.
//!
//! `cargo run --release --features rerace --example one_redis -- sweep --jobs 1`

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitCode};
use std::thread::sleep;

use rerace::{Scenario, Sim, ms};

fn lease(sim: Sim) -> std::io::Result<()> {
    sim.node("redis").exec(Command::new("redis-server").args(["--save", "", "--protected-mode", "no"]));
    for _ in 0..2 {
        sleep(ms(1000));
        let (mut redis, mut reply) = (TcpStream::connect("redis:6379")?, [0; 5]);
        redis.write_all(b"SET lock me NX PX 900\r\n").and_then(|()| redis.read_exact(&mut reply))?;
        assert_eq!(&reply, b"+OK\r\n");
    }
    Ok(())
}

fn main() -> ExitCode {
    rerace::main(vec![Scenario::blocking("one-redis", lease).seeds(500)])
}
