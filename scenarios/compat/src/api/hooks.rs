//! `rerace-hooks`, and the same names in `rerace`.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

implements!(rerace_hooks::Operation => Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static);

const _: fn(rerace_hooks::Operation) -> rerace::Operation = |same| same;

macro_rules! uses_hooks_of {
    ($library:ident) => {
        const _: fn(u8) = |count| {
            use $library::{Operation, always, fault, is_simulated, measure, note, operation, point, sometimes};

            let _: fn() -> bool = is_simulated;
            let _: fn(&str) = point;
            let _: fn(&str, f64) -> bool = fault;
            let _: fn(&str, f64) = measure;
            let [ended, idle]: [Operation; 2] = [operation("name"), operation(format_args!("{}", count))];
            let ((), ()) = (ended.end(count), idle.idle("nothing"));
            always!("check", count > 0);
            always!(count.to_string(), count > 0,);
            always!("check", count > 0, "{} and {other}", count, other = 1);
            sometimes!("released: with no condition");
            sometimes!("released: with a condition", count > 0,);
            note!("{} and {other}", count, other = 1);
        };
    };
}

uses_hooks_of!(rerace_hooks);
uses_hooks_of!(rerace);
