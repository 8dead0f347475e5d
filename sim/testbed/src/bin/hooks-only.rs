//! Production code that uses every hook, and nothing else of rerace.

use rerace_hooks::{always, fault, measure, note, operation, point, sometimes};

fn main() {
    let work = operation("work");
    point("start");
    note!("working");
    measure("size", 1.0);
    sometimes!("ran");
    always!("never-checked-in-production", false);
    assert!(!fault("certain", 1.0));
    work.end("done");
}
