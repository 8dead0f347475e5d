#![cfg(test)]

use std::fs;
use std::io::Write;

fn listing(folder: &str) -> Vec<String> {
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn creates_a_file() {
    fs::File::create_new("data/lock").unwrap().write_all(b"mine").unwrap();
    assert_eq!(fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/data/lock")).unwrap(), "mine");
    assert_eq!(listing("data"), ["lock", "stock.txt"]);
}

#[test]
fn appends_to_a_file() {
    fs::File::options().append(true).open("data/stock.txt").unwrap().write_all(b" pears").unwrap();
    assert_eq!(fs::read_to_string("src/../data/stock.txt").unwrap(), "apples pears");
}

#[test]
fn moves_and_removes_a_folder() {
    fs::rename("data", "moved").unwrap();
    assert!(!fs::exists("data").unwrap());
    assert_eq!(fs::read_to_string("moved/stock.txt").unwrap(), "apples");
    fs::remove_dir_all("moved").unwrap();
    assert!(!listing(".").contains(&"moved".to_owned()));
}

#[test]
fn removes_a_folder_in_place() {
    fs::remove_dir_all("data").unwrap();
    fs::create_dir_all("data/new").unwrap();
    assert_eq!(listing("data"), ["new"]);
}

#[test]
fn listens_on_a_fixed_port() {
    let listener = std::net::TcpListener::bind("127.0.0.1:8080").unwrap();
    std::net::TcpStream::connect("localhost:8080").unwrap();
    listener.accept().unwrap();
}
