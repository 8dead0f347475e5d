//! Putting decisions to the run's source, and keeping the answers.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::freeze::Freeze;
use super::ids::NodeId;
use super::nodes::Nodes;
use super::trace::KEPT_LIMIT;
use crate::model::source::{self, Ask, Script, Search, SetupSource, Source, Stream};
use crate::model::{Choice, Class, Keep, Outcome, Plan, Question, Request, WORKLOAD};

pub(super) type StreamId = u32;

pub(super) struct Choices {
    source: Box<dyn Source>,
    /// What answers a workload's choices, if the source does not.
    workload: Option<Script>,
    /// The first step at which a proposal is taken.
    proposals_from: u64,
    pub freeze: Freeze,
    streams: Vec<(NodeId, Stream)>,
    /// By node, then by label.
    by_label: Vec<FxHashMap<String, StreamId>>,
    keep: Keep,
    /// How many answers were not the quiet one.
    nonzero: u64,
    made: Vec<Choice>,
    asked: Vec<Question>,
    truncated: bool,
}

impl Choices {
    pub fn new(request: &Request) -> Choices {
        Choices {
            source: source::source(request),
            workload: match &request.plan {
                Plan::Reschedule { workload, .. } => Some(Script::new(workload)),
                _ => None,
            },
            proposals_from: match request.plan {
                Plan::Script(_) => u64::MAX,
                Plan::Branch { step, .. } => step,
                _ => 0,
            },
            freeze: Freeze::default(),
            streams: Vec::new(),
            by_label: Vec::new(),
            keep: request.keep.clone(),
            nonzero: 0,
            made: Vec::new(),
            asked: Vec::new(),
            truncated: false,
        }
    }

    /// Those of the set-up of the block with this seed.
    pub fn of_setup(seed: u64) -> Choices {
        Choices { source: Box::new(SetupSource::new(seed)), ..Choices::new(&Request::default()) }
    }

    /// Starts afresh at a checkpoint. The streams keep their ids.
    pub fn restart(&mut self, request: &Request) {
        self.streams.iter_mut().for_each(|(_, stream)| stream.restart());
        *self =
            Choices { streams: take(&mut self.streams), by_label: take(&mut self.by_label), ..Choices::new(request) };
    }

    pub fn add_node(&mut self) {
        self.by_label.push(FxHashMap::default());
    }

    /// Finds the node's stream of this label, or adds it.
    pub fn open(&mut self, nodes: &Nodes, node: NodeId, class: Class, label: &str) -> StreamId {
        let known = &mut self.by_label[node.index()];
        if let Some(&id) = known.get(label) {
            return id;
        }
        let id = self.streams.len() as StreamId;
        self.streams.push((node, Stream::new(nodes.name(node), class, label)));
        known.insert(label.to_owned(), id);
        id
    }

    #[inline(always)]
    pub fn stream(&self, id: StreamId) -> &(NodeId, Stream) {
        &self.streams[id as usize]
    }

    /// Numbers the stream's next decision.
    #[inline(always)]
    pub fn seek(&mut self, id: StreamId, occurrence: u64) {
        self.streams[id as usize].1.occurrence = occurrence;
    }

    /// Answers the stream's current occurrence, and leaves it current.
    #[inline(always)]
    pub fn answer(&mut self, id: StreamId, ask: &Ask<'_>, step: u64) -> u64 {
        if ask.last() == 0 {
            return 0;
        }
        if self.keep.questions
            && !matches!(ask, Ask::Preempt { at_allocation: true, .. } | Ask::Switch { .. } | Ask::Fail { .. })
        {
            self.keep_question(id, ask, step);
        }
        let answer = self.source.choose(&mut self.streams[id as usize].1, ask, step);
        // A preemption would end the freeze's stall.
        if answer != 0
            && self.freeze.is_under_way()
            && matches!(ask, Ask::Preempt { .. })
            && step >= self.proposals_from
        {
            return 0;
        }
        self.note_answer(id, ask, answer, step)
    }

    /// Like [`answer`](Choices::answer), but a search gives `drawn`. Unless it `is_listed`, it is kept as no question.
    pub fn answer_proposed(&mut self, id: StreamId, ask: &Ask<'_>, step: u64, drawn: u64, is_listed: bool) -> u64 {
        debug_assert!(drawn <= ask.last());
        if self.keep.questions && is_listed && ask.last() > 0 {
            self.keep_question(id, ask, step);
        }
        let stream = &mut self.streams[id as usize].1;
        let answer = match &mut self.workload {
            Some(script) if stream.label.starts_with(WORKLOAD) => script.choose(stream, ask, step),
            _ if step >= self.proposals_from => drawn,
            _ => self.source.choose(stream, ask, step),
        };
        self.note_answer(id, ask, answer, step)
    }

    /// Bits from the search, which are no choice. A script has none.
    pub fn random(&mut self, id: StreamId) -> u64 {
        let (stream, ask) = (&mut self.streams[id as usize].1, Ask::Number { first: 0, last: u64::MAX });
        self.source.search().map_or(0, |search| search.choose(stream, &ask, 0))
    }

    #[inline(always)]
    fn note_answer(&mut self, id: StreamId, ask: &Ask<'_>, answer: u64, step: u64) -> u64 {
        if answer != 0 {
            self.nonzero += 1;
            self.streams[id as usize].1.is_used = true;
            if self.keep.choices {
                self.keep_choice(id, ask, answer, step);
            }
        }
        answer
    }

    /// See [`Source::quiet_until`].
    pub fn quiet_until(&mut self, id: StreamId, step: u64) -> u64 {
        self.source.quiet_until(&mut self.streams[id as usize].1, step)
    }

    /// Whether even the allocations and atomics that are known to be quiet are wanted as questions.
    #[inline]
    pub fn lists_preemptions(&self) -> bool {
        self.keep.questions && self.keep.preemptions
    }

    #[inline]
    pub fn search(&mut self) -> Option<&mut Search> {
        self.source.search()
    }

    pub fn is_scripted(&self) -> bool {
        self.source.script().is_some()
    }

    /// Whether every atomic operation must be counted, because a switch's key is to be found or to be written down.
    pub fn counts_atomics(&mut self) -> bool {
        let writes_keys = self.keep.choices || !self.keep.events.is_empty();
        (writes_keys && self.search().is_some_and(|search| search.switches().is_some()))
            || self.source.script().is_some_and(|script| script.awaits_switch())
            || self.lists_preemptions()
            || (writes_keys && self.freeze.is_expected)
    }

    #[cold]
    fn keep_choice(&mut self, id: StreamId, ask: &Ask<'_>, answer: u64, step: u64) {
        let (_, stream) = self.stream(id);
        let (key, class) = (stream.key(), stream.class);
        self.made.push(Choice { key, class, value: ask.value(answer), step, floor: ask.floor() });
    }

    #[cold]
    pub fn keep_question(&mut self, id: StreamId, ask: &Ask<'_>, step: u64) {
        if self.asked.len() == KEPT_LIMIT {
            self.truncated = true;
            return;
        }
        let ((options, complete), (_, stream)) = (ask.options(), self.stream(id));
        self.asked.push(Question { key: stream.key(), class: stream.class, step, options, complete });
    }

    pub fn hand_over(&mut self, outcome: &mut Outcome) {
        (outcome.choices, outcome.questions) = (take(&mut self.made), take(&mut self.asked));
        outcome.nonzero = self.nonzero;
        let used = self.streams.iter().filter(|(_, stream)| stream.is_used);
        outcome.tried.choices = used.map(|(_, stream)| source::name_hash(&stream.label)).collect();
        // A search that takes over from a script is meant to leave the rest of it.
        if self.source.search().is_none() {
            outcome.unused = self.source.script().map(|script| script.unused()).unwrap_or_default();
        }
        outcome.truncated |= self.truncated;
    }
}
