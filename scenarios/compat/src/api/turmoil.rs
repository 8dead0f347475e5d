//! `rerace`, with the feature `turmoil`.

const _: fn(&mut turmoil::Sim<'_>) -> turmoil::Result = rerace::turmoil::run;
const _: fn(&mut turmoil::Sim<'_>) -> turmoil::Result<bool> = rerace::turmoil::step;
