//! A trace as one HTML page that needs nothing else.
//!
//! The page's markup, styles and scripts are fixed. A run reaches it only as JSON, which the scripts put on the screen
//! as text nodes and canvas text.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::beside::parted;
use super::explanation::decision_line;
use super::logs;
use super::passages::lines_of;
use super::plot::Plot;
use super::short::{chosen, detail, whole_scene};
use super::sources::Sources;
use super::wording::{KINDS, TEXT_WIDTH, describe, seconds};
use crate::model::{Event, EventKind, Outcome, Request, Scene, Tag};
use crate::report::text::escape;
use crate::runner::catalog::without_secrets;
use crate::runner::events::position;
use crate::runner::explain::Explanation;

const MARKUP: &str = include_str!("page.html");
const STYLES: &str = include_str!("page.css");
const SCRIPTS: &str = concat!(
    include_str!("model.js"),
    include_str!("address.js"),
    include_str!("timeline.js"),
    include_str!("controls.js")
);

/// The page for a run, with the chance of failure and the nearest passing run if it has been explained.
pub(crate) fn html(request: &Request, outcome: &Outcome, explanation: Option<&Explanation>) -> String {
    // Only `<` can end a script element or change how it is parsed, and JSON has it only inside strings.
    let data = data(request, outcome, explanation).replace('<', "\\u003c");
    let page = MARKUP.replacen("/* styles */", STYLES, 1).replacen("/* scripts */", SCRIPTS, 1);
    page.replacen("/* data */", &data, 1)
}

/// Numbers each distinct text, since most of a trace repeats.
#[derive(Default)]
struct Texts {
    numbers: BTreeMap<String, usize>,
    list: Vec<String>,
}

impl Texts {
    fn number(&mut self, text: &str) -> usize {
        if let Some(&number) = self.numbers.get(text) {
            return number;
        }
        self.numbers.insert(text.to_owned(), self.list.len());
        self.list.push(lines(text));
        self.list.len() - 1
    }
}

/// Escapes all but the line breaks.
fn lines(text: &str) -> String {
    text.split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

fn data(request: &Request, outcome: &Outcome, explanation: Option<&Explanation>) -> String {
    let (mut texts, events) = (Texts::default(), &outcome.events);
    let Scene { passages, tasks, sources: places, .. } = &whole_scene(outcome);
    let mut sources = Sources::default();
    // `model.js` reads these by position.
    let row = |event| {
        let &Event { step, time, ref node, ref thread, kind, tag, ref text, link, woken_after, until, .. } = event;
        let is_logged = matches!(kind, EventKind::Log | EventKind::Output);
        let (brief, whole) = match is_logged {
            true => (texts.number(&logs::brief(text, TEXT_WIDTH)), texts.number(&logs::without_colour(text))),
            false => (texts.number(text), texts.number(text)),
        };
        let source = places.get(&step).map(|frames| Vec::from_iter(frames.iter().map(|it| sources.describe(it))));
        let flag = match tag {
            Some(Tag::Crash) => 2,
            Some(Tag::Lasting) => 1,
            _ => 0,
        };
        json!([
            step,
            time.as_secs_f64(),
            texts.number(node),
            texts.number(thread),
            KINDS.iter().position(|&(_, known)| known == kind),
            brief,
            whole,
            link.or(woken_after).and_then(|step| position(events, step)),
            until.map(|until| until.as_secs_f64()),
            flag,
            tasks.get(&step),
            source.map(|lines| texts.number(&lines.join("\n"))),
        ])
    };
    let rows: Vec<Value> = events.iter().map(row).collect();
    let remarks = passages.iter().flat_map(|passage| &passage.remarks).filter_map(|remark| {
        let at = position(events, remark.step?)?;
        let frame = &remark.frames.iter().find(|shown| shown.rank == 0)?.frame;
        let (place, key) = (sources.place(frame), (remark.rank == 0).then(|| sources.describe(frame)));
        let text = Vec::from_iter(lines_of(remark, &mut sources).into_iter().map(|(line, _)| line)).join("\n");
        let label = format!("{} ({})", escape(remark.words.trim()), place.rsplit('/').next()?);
        Some(json!({"at": at, "label": label, "text": text, "key": key}))
    });
    let remarks = Vec::from_iter(remarks);
    let failure = outcome.failure.as_ref().map(|failure| {
        json!({"check": escape(&failure.check), "message": lines(&failure.message), "detail": lines(&detail(outcome))})
    });
    let params: Vec<String> =
        without_secrets(&request.params).iter().map(|(key, value)| lines(&format!("{key}={value}"))).collect();
    let mut data = json!({
        "scenario": escape(&request.scenario),
        // A JavaScript number cannot hold every seed.
        "seed": request.seed.to_string(),
        "strategy": request.strategy,
        "params": params,
        "steps": outcome.steps,
        "simulated": seconds(outcome.simulated, 3),
        "truncated": outcome.truncated,
        "failure": failure,
        "story": chosen(&Plot::new(events), outcome),
        "evidence": Vec::from_iter((0..events.len()).filter(|&at| events[at].tag == Some(Tag::Evidence))),
        "remarks": remarks,
        "kinds": KINDS.map(|(name, _)| name),
        "texts": texts.list,
        "explanation": explanation.map(explained),
    });
    data["events"] = Value::Array(rows);
    data.to_string()
}

fn explained(explanation: &Explanation) -> Value {
    let line =
        |event: &&Event| format!("{}  {}  {}", seconds(event.time, 3), escape(&event.node), escape(&describe(event)));
    let passing = explanation.passing.as_ref().map(|passing| {
        let [_, events] = parted(&explanation.outcome, passing);
        json!({"step": explanation.parts_at, "lines": events.iter().map(line).collect::<Vec<_>>()})
    });
    json!({
        "continuations": explanation.continuations,
        "chances": explanation.chances,
        "decided": explanation.decided().map(|decision| json!({"step": decision.step, "text": decision_line(decision)})),
        "passing": passing,
    })
}
