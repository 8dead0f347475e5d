//! The planted flaws. Each is a small branch beside the right behaviour; search for its name to find it.

rerace::named! {
    pub enum Flaw {
        /// A release deletes the key without checking whose it is.
        BlindRelease = "blind-release",
        /// A server comes straight back from a crash, without the lock that it granted.
        ForgetfulRestart = "forgetful-restart",
        /// A server's clock may jump, as when it is set by hand. Redis expires keys by that clock.
        ClockJump = "clock-jump",
        /// The counter takes a write without looking at its fencing token. Redlock has no tokens to look at.
        NoFencing = "no-fencing",
    }
}
