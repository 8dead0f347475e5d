//! The checker on literal histories: for each rule, one that keeps it and one that breaks it.

use std::time::Duration;

use rerace_check::lease::{Call, History, Pending, Reply, Rule, Violation};

const fn s(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A history that keeps its first violation. Leases last 5 s, and all cover one key.
struct Script {
    history: History,
    verdict: Result<(), Violation>,
}

impl Script {
    /// At 0 s, m1 is enqueued and a fetches it under t1.
    fn new() -> Self {
        Self::on(History::new())
    }

    fn on(history: History) -> Self {
        Self { history, verdict: Ok(()) }.done("client", 0, Call::enqueue("m1")).fetch("a", 0, "t1")
    }

    fn end(mut self, call: Pending, time: u64, reply: Reply) -> Self {
        let verdict = self.history.end(call, s(time), reply);
        self.verdict = self.verdict.and(verdict);
        self
    }

    fn call(mut self, client: &str, time: u64, call: Call, reply: Reply) -> Self {
        let call = self.history.begin(client, s(time), call);
        self.end(call, time, reply)
    }

    fn done(self, client: &str, time: u64, call: Call) -> Self {
        self.call(client, time, call, Reply::Done)
    }

    fn fetch(self, client: &str, time: u64, token: &str) -> Self {
        self.call(client, time, Call::fetch(s(5)), Reply::leased("order", token, ["m1"]))
    }

    /// Fetches and consumes the worker item w1.
    fn work(self, time: u64) -> Self {
        self.call("w", time, Call::fetch(s(5)), Reply::leased("w1", "tw", ["w1"])).done("w", time, Call::ack("tw"))
    }

    fn so_far(self) -> Option<Rule> {
        self.verdict.err().map(|violation| violation.rule)
    }

    fn finish(self, stored: &[&str]) -> Option<Rule> {
        self.verdict.and(self.history.finish(stored)).err().map(|violation| violation.rule)
    }

    fn sentence(self) -> String {
        self.verdict.unwrap_err().to_string()
    }
}

/// A's acknowledge, which writes e1 and sends w1.
fn turn() -> Call {
    Call::ack_with("t1", vec!["e1".to_owned()], vec!["w1".to_owned()])
}

#[test]
fn a_takeover_must_wait_for_the_lease_to_end() {
    assert_eq!(Script::new().fetch("b", 5, "t2").so_far(), None);
    assert_eq!(
        Script::new().fetch("b", 4, "t2").sentence(),
        "one-owner: b was given order at 4.000 s, though a's fetch had secured it until 5.000 s"
    );
}

#[test]
fn skew_excuses_a_takeover_that_early_and_no_earlier() {
    assert_eq!(Script::on(History::with_skew(s(1))).fetch("b", 4, "t2").so_far(), None);
    assert_eq!(Script::on(History::with_skew(s(1))).fetch("b", 3, "t2").so_far(), Some(Rule::OneOwner));
}

#[test]
fn only_a_successful_renewal_extends_the_promise() {
    let renewed = |reply| Script::new().call("a", 4, Call::renew("t1", s(5)), reply).fetch("b", 6, "t2").so_far();
    assert_eq!(renewed(Reply::Done), Some(Rule::OneOwner));
    assert_eq!(renewed(Reply::Refused), None);
    assert_eq!(renewed(Reply::Unknown), None);
}

#[test]
fn an_abandon_frees_the_key_unless_it_was_refused() {
    let abandoned = |reply| Script::new().call("a", 1, Call::abandon("t1"), reply).fetch("b", 2, "t2").so_far();
    assert_eq!(abandoned(Reply::Done), None);
    assert_eq!(abandoned(Reply::Unknown), None);
    assert_eq!(abandoned(Reply::Refused), Some(Rule::OneOwner));
}

#[test]
fn a_displaced_abandon_does_not_free_the_new_lease() {
    let script = Script::new().fetch("b", 5, "t2").done("a", 6, Call::abandon("t1")).fetch("c", 7, "t3");
    assert_eq!(
        script.sentence(),
        "one-owner: c was given order at 7.000 s, though b's fetch had secured it until 10.000 s. \
         In between came a's abandon(t1), with a dead token"
    );
}

#[test]
fn a_short_renewal_is_blamed_for_an_early_takeover() {
    let renewed = || Script::new().done("a", 0, Call::renew("t1", s(20))).done("a", 0, Call::renew("t1", s(5)));
    assert_eq!(renewed().fetch("b", 20, "t2").so_far(), None);
    assert_eq!(renewed().fetch("b", 10, "t2").so_far(), Some(Rule::RenewalNeverShortens));
    assert_eq!(renewed().fetch("b", 2, "t2").so_far(), Some(Rule::OneOwner), "the short renewal still ran");
}

#[test]
fn a_late_ack_is_fine_until_someone_takes_over() {
    assert_eq!(Script::new().done("a", 9, Call::ack("t1")).finish(&[]), None);
    assert_eq!(
        Script::new().fetch("b", 5, "t2").done("a", 6, Call::ack("t1")).sentence(),
        "fenced-ack: a's ack(t1) succeeded, though b had taken order over at 5.000 s"
    );
}

#[test]
fn a_reused_token_does_not_hide_a_takeover() {
    let taken = || Script::new().fetch("b", 5, "t1");
    assert_eq!(taken().done("b", 6, Call::ack("t1")).so_far(), None);
    assert_eq!(taken().done("a", 6, Call::ack("t1")).so_far(), Some(Rule::FencedAck));
}

#[test]
fn dead_tokens_can_do_nothing() {
    let renew = || Call::renew("t1", s(5));
    let abandoned = || Script::new().done("a", 1, Call::abandon("t1"));
    assert_eq!(Script::new().done("a", 1, Call::ack("t1")).done("a", 2, renew()).so_far(), Some(Rule::DeadRenewal));
    assert_eq!(Script::new().fetch("b", 5, "t2").done("a", 6, renew()).so_far(), Some(Rule::DeadRenewal));
    assert_eq!(abandoned().done("a", 2, renew()).so_far(), Some(Rule::DeadRenewal));
    assert_eq!(abandoned().call("a", 2, renew(), Reply::Refused).so_far(), None);
    assert_eq!(abandoned().done("a", 2, Call::ack("t1")).so_far(), Some(Rule::FencedAck));
    assert_eq!(Script::new().done("a", 1, Call::ack("forged")).so_far(), Some(Rule::FencedAck));
}

#[test]
fn a_renewal_that_overlaps_the_ack_may_have_come_first() {
    let mut script = Script::new();
    let renewal = script.history.begin("a", s(1), Call::renew("t1", s(5)));
    assert_eq!(script.done("a", 1, Call::ack("t1")).end(renewal, 2, Reply::Done).finish(&[]), None);
}

#[test]
fn an_ack_that_spans_a_takeover_must_be_refused() {
    let race = |reply| {
        let mut script = Script::new();
        let ack = script.history.begin("a", s(4), Call::ack("t1"));
        script.fetch("b", 5, "t2").end(ack, 6, reply)
    };
    assert_eq!(race(Reply::Refused).done("b", 7, Call::ack("t2")).finish(&[]), None);
    assert_eq!(
        race(Reply::Done).sentence(),
        "consumed-once: message m1 was consumed by a's ack(t1), yet also delivered to b under the later token t2"
    );
}

#[test]
fn a_consumed_message_is_neither_delivered_nor_consumed_again() {
    let acked = || Script::new().done("a", 1, Call::ack("t1"));
    assert_eq!(acked().fetch("b", 9, "t2").so_far(), Some(Rule::ConsumedOnce));
    assert_eq!(acked().done("a", 2, Call::ack("t1")).so_far(), Some(Rule::ConsumedOnce));
}

#[test]
fn a_fetch_whose_reply_is_slow_may_have_come_first() {
    let mut script = Script { history: History::new(), verdict: Ok(()) };
    let slow = script.history.begin("a", s(0), Call::fetch(s(5)));
    let script = script.fetch("b", 6, "t2").done("b", 7, Call::ack("t2"));
    let script = script.end(slow, 8, Reply::leased("order", "t1", ["m1"]));
    assert_eq!(script.verdict, Ok(()));
    assert_eq!(script.done("a", 9, Call::ack("t1")).so_far(), Some(Rule::ConsumedOnce));
}

#[test]
fn a_lost_reply_may_mean_either_but_the_store_decides() {
    let lost = || Script::new().call("a", 1, turn(), Reply::Unknown);
    let redone = |script: Script| script.fetch("b", 5, "t2").done("b", 6, Call::ack("t2"));
    assert_eq!(lost().work(7).finish(&["e1"]), None, "it committed");
    assert_eq!(redone(lost()).finish(&[]), None, "it did not");
    assert_eq!(redone(lost()).work(7).finish(&["e1"]), Some(Rule::ConsumedOnce));
    assert_eq!(redone(lost()).finish(&["e1"]), Some(Rule::AtomicAck));
    assert_eq!(lost().finish(&[]), Some(Rule::NothingLost));
}

#[test]
fn a_refused_ack_leaves_no_trace() {
    let refused =
        || Script::new().fetch("b", 5, "t2").call("a", 6, turn(), Reply::Refused).done("b", 7, Call::ack("t2"));
    assert_eq!(refused().finish(&[]), None);
    assert_eq!(refused().work(8).finish(&["e1"]), Some(Rule::FencedAck));
    assert_eq!(refused().finish(&["e1"]), Some(Rule::AtomicAck));
}

#[test]
fn a_retry_may_repeat_the_same_effects() {
    for (first, second) in
        [(Reply::Refused, Reply::Done), (Reply::Unknown, Reply::Refused), (Reply::Unknown, Reply::Done)]
    {
        assert_eq!(
            Script::new().call("a", 1, turn(), first).call("a", 2, turn(), second).work(3).finish(&["e1"]),
            None
        );
    }
}

#[test]
fn a_successful_ack_leaves_all_its_effects() {
    let acked = || Script::new().done("a", 1, turn());
    assert_eq!(acked().work(2).finish(&["e1"]), None);
    assert_eq!(acked().work(2).finish(&[]), Some(Rule::AtomicAck));
    assert_eq!(acked().finish(&["e1"]), Some(Rule::NothingLost));
}

#[test]
fn every_accepted_message_is_consumed() {
    let second = |reply| Script::new().call("client", 1, Call::enqueue("m2"), reply).done("a", 2, Call::ack("t1"));
    assert_eq!(second(Reply::Done).finish(&[]), Some(Rule::NothingLost));
    assert_eq!(second(Reply::Unknown).finish(&[]), None);
    assert_eq!(Script::new().finish(&[]), Some(Rule::NothingLost));
}

#[test]
#[should_panic(expected = "Empty is not a possible reply to a's ack(t1)")]
fn a_reply_of_the_wrong_kind_is_named() {
    Script::new().call("a", 1, Call::ack("t1"), Reply::Empty);
}

#[test]
fn a_message_that_nobody_enqueued_is_caught() {
    let fetch = |script: Script| script.call("b", 2, Call::fetch(s(5)), Reply::leased("m2", "t2", ["m2"]));
    assert_eq!(fetch(Script::new()).sentence(), "nothing-invented: b was given m2, which no call had enqueued");
    assert_eq!(fetch(Script::new().call("client", 1, Call::enqueue("m2"), Reply::Unknown)).so_far(), None);

    let early = fetch(Script { history: History::new(), verdict: Ok(()) }).done("b", 3, Call::ack("t2"));
    assert_eq!(early.done("client", 4, Call::enqueue("m2")).finish(&[]), Some(Rule::NothingInvented));
}

#[test]
fn a_refused_enqueue_leaves_no_message() {
    let enqueue = |script: Script, reply| script.call("client", 1, Call::enqueue("m2"), reply);
    let fetch = |script: Script| script.call("b", 2, Call::fetch(s(5)), Reply::leased("m2", "t2", ["m2"]));
    assert_eq!(
        fetch(enqueue(Script::new(), Reply::Refused)).sentence(),
        "refused-enqueue: client's enqueue(m2) was refused, but b was given that message"
    );
    assert_eq!(fetch(enqueue(enqueue(Script::new(), Reply::Refused), Reply::Done)).so_far(), None, "a retry");

    let mut script = Script::new();
    let slow = script.history.begin("client", s(1), Call::enqueue("m2"));
    assert_eq!(fetch(script).end(slow, 3, Reply::Refused).so_far(), Some(Rule::RefusedEnqueue));
}

#[test]
fn a_violation_is_reported_once_and_hides_no_other() {
    let mut script = Script::new().done("client", 1, Call::enqueue("m2")).fetch("b", 5, "t2");
    script = script.done("a", 6, Call::ack("t1"));
    assert_eq!(std::mem::replace(&mut script.verdict, Ok(())).unwrap_err().rule, Rule::FencedAck);
    let script = script.call("b", 7, Call::ack("t2"), Reply::Refused);
    assert_eq!(script.verdict, Ok(()));
    assert_eq!(script.finish(&[]), Some(Rule::NothingLost));

    let mut script = Script::new().fetch("b", 1, "t2");
    assert_eq!(std::mem::replace(&mut script.verdict, Ok(())).unwrap_err().rule, Rule::OneOwner);
    assert_eq!(script.done("b", 2, Call::renew("t2", s(5))).done("b", 3, Call::ack("t2")).finish(&[]), None);
}

#[test]
fn rules_can_be_chosen() {
    let early = |history| Script::on(history).fetch("b", 1, "t2").finish(&[]);
    assert_eq!(early(History::new()), Some(Rule::OneOwner));
    assert_eq!(early(History::new().except([Rule::OneOwner])), Some(Rule::NothingLost));
    assert_eq!(early(History::new().only([Rule::NothingLost])), Some(Rule::NothingLost));
    assert_eq!(early(History::new().only([Rule::FencedAck])), None);
}

#[test]
fn without_tokens_a_late_delete_is_legal() {
    let taken = || Script::on(History::new().without_tokens()).fetch("b", 6, "t2").done("a", 7, Call::ack("t1"));
    assert_eq!(taken().call("b", 8, Call::ack("t2"), Reply::Refused).finish(&[]), None);
    assert_eq!(taken().done("b", 8, Call::ack("t2")).finish(&[]), None);
    assert_eq!(taken().fetch("c", 20, "t3").so_far(), Some(Rule::ConsumedOnce));
}

#[test]
fn without_tokens_a_message_still_stays_hidden_and_is_never_lost() {
    let read = |script: Script, client, time| script.call(client, time, Call::fetch(s(5)), Reply::delivered("m1"));
    let sent =
        || Script { history: History::new().without_tokens(), verdict: Ok(()) }.done("p", 0, Call::enqueue("m1"));
    let taken = || read(read(sent(), "a", 0), "b", 6);
    assert_eq!(read(taken(), "c", 8).so_far(), Some(Rule::OneOwner));
    assert_eq!(read(taken().done("a", 7, Call::abandon("m1")), "c", 8).so_far(), None);
    assert_eq!(read(taken().done("a", 7, Call::renew("m1", s(1))), "c", 8).so_far(), None);
    assert_eq!(taken().finish(&[]), Some(Rule::NothingLost));
    assert_eq!(sent().done("p", 1, Call::ack("m1")).finish(&[]), None);
}
