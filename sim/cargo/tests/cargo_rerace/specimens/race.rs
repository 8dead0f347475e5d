use std::sync::Mutex;

pub fn book(tickets: &Mutex<Vec<&'static str>>, guest: &'static str) {
    if tickets.lock().unwrap().is_empty() {
        tickets.lock().unwrap().push(guest);
    }
}

#[test]
fn a_seat_is_sold_once() {
    let tickets = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| book(&tickets, "a"));
        scope.spawn(|| book(&tickets, "b"));
    });
    assert_eq!(tickets.lock().unwrap().len(), 1);
}
