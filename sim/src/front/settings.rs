//! Settings from the environment, and the parsers that they share with options.

/// An environment variable. An empty one counts as unset, since that is how CI files leave one out.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

/// A variable's value, if it is set. An error names the variable.
pub(crate) fn setting<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    variable(name).map(|text| parse(&text).map_err(|cause| format!("{name}={text}: {cause}"))).transpose()
}

/// A variable that is on or off, and off if it is not set.
pub(crate) fn switch(name: &str) -> Result<bool, String> {
    let parse = |text: &str| match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected 1 or 0".to_owned()),
    };
    Ok(setting(name, parse)?.unwrap_or(false))
}

pub(crate) fn parse_jobs(text: &str) -> Result<usize, String> {
    const MOST: usize = 1024;
    text.trim()
        .parse()
        .ok()
        .filter(|jobs| (1..=MOST).contains(jobs))
        .ok_or(format!("expected a number from 1 to {MOST}"))
}
