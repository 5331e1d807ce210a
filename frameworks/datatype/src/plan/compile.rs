//! Turns a description into a plan.

use std::sync::{Arc, OnceLock};

use super::record::Record;
use super::{Form, Node, Part, Plan};
use crate::datatype::{Kind, Shape};
use crate::{Datatype, Primitive};

/// A node of up to this many runs is spelled out where it is a part of a list or the body of a loop.
const FEW_RUNS: usize = 16;

/// The plan of `datatype`, compiled on first use.
pub(crate) fn of(datatype: &Datatype) -> &Arc<Plan> {
    static PREDEFINED: [OnceLock<Arc<Plan>>; Primitive::ALL.len()] = [const { OnceLock::new() }; _];
    let cell = match &datatype.0 {
        Kind::Predefined(primitive, _) => &PREDEFINED[*primitive as usize],
        Kind::Derived(derived) => &derived.plan,
    };
    if cell.get().is_none() {
        // Children first, so that the recursion passes through this small frame alone.
        for child in datatype.derived().iter().flat_map(|derived| derived.shape.children()) {
            child.commit();
        }
    }
    cell.get_or_init(|| compile(datatype))
}

#[inline(never)]
fn compile(datatype: &Datatype) -> Arc<Plan> {
    let item = match &datatype.0 {
        _ if datatype.summary().contiguous => Node::run(datatype.true_lb(), datatype.size()),
        Kind::Predefined(pair, _) => {
            let value = pair.scalar().size();
            list([Node::run(0, value), Node::run(pair.index_offset() as isize, pair.size() - value)])
        }
        Kind::Derived(derived) => match &derived.shape {
            Shape::Strided { count, length, stride, of } => block(of, 0, *length).repeat(*count, *stride),
            Shape::Indexed { blocks, of } => list(blocks.iter().map(|&(length, at)| block(of, at, length))),
            Shape::Structure(fields) => list(fields.iter().map(|(length, at, of)| block(of, *at, *length))),
            Shape::Resized { of, .. } => block(of, 0, 1),
        },
    };
    let array = item.clone().repeat(usize::MAX / item.size.max(1), datatype.extent());
    Arc::new(Plan { item, array })
}

/// An array of `length` items that starts at `at`.
fn block(datatype: &Datatype, at: isize, length: usize) -> Node {
    let node = if datatype.is_dense() || length == 0 {
        Node::run(datatype.true_lb(), datatype.size() * length)
    } else if length == 1 {
        of(datatype).item.clone()
    } else {
        Node { size: datatype.size() * length, ..of(datatype).array.clone() }
    };
    Node { at: node.at.wrapping_add(at), ..node }
}

/// The nodes one after another.
fn list(nodes: impl IntoIterator<Item = Node>) -> Node {
    let mut parts = Vec::new();
    let mut runs = Runs::default();
    for node in nodes.into_iter().filter(|node| node.size > 0) {
        if node.has_few_runs() {
            runs.extend(&node);
        } else {
            parts.extend(std::mem::take(&mut runs).into_node());
            parts.push(node);
        }
    }
    parts.extend(runs.into_node());
    if parts.len() <= 1 {
        return parts.pop().unwrap_or(Node::run(0, 0));
    }
    let mut size = 0;
    let parts = parts.into_iter().map(|what| {
        size += what.size;
        Part { end: size, what }
    });
    let form = Form::List(parts.collect());
    Node { at: 0, size, form }
}

/// Collects runs, and merges each with the one before if they touch.
#[derive(Default)]
struct Runs {
    parts: Vec<Part<isize>>,
    next: isize,
}

impl Runs {
    fn extend(&mut self, node: &Node) {
        node.runs(0, 0, node.size, &mut |at, len| {
            match self.parts.last_mut() {
                Some(last) if at == self.next => last.end += len,
                last => {
                    let end = last.map_or(0, |last| last.end) + len;
                    self.parts.push(Part { end, what: at });
                }
            }
            self.next = at.wrapping_add_unsigned(len);
            true
        });
    }

    /// The most regular form that the runs have.
    fn into_node(self) -> Option<Node> {
        let (&Part { end: len, what: at }, size) = (self.parts.first()?, self.parts.last()?.end);
        let stride = self.parts.get(1).map_or(0, |second| second.what.wrapping_sub(at));
        let neighbours = || self.parts.array_windows();
        Some(if neighbours().any(|[a, b]| b.end - a.end != len) {
            Node { at: 0, size, form: Form::Uneven(self.parts.into()) }
        } else if neighbours().any(|[a, b]| b.what.wrapping_sub(a.what) != stride) {
            Node { at: 0, size, form: Form::Even { len, places: self.parts.iter().map(|part| part.what).collect() } }
        } else {
            Node::run(at, len).repeat(self.parts.len(), stride)
        })
    }
}

impl Node {
    fn run(at: isize, size: usize) -> Self {
        Self { at, size, form: Form::Run }
    }

    fn repeat(self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        let span = |step: isize, body: &Node| step.wrapping_mul((self.size / body.size) as isize);
        match &self.form {
            _ if size == 0 => Self::run(0, 0),
            _ if count == 1 => self,
            Form::Run if stride == self.size as isize => Self { size, ..self },
            Form::Loop { stride: step, body, .. } if stride == span(*step, body) => Self { size, ..self },
            _ => {
                let (at, body) = (self.at, Arc::new(Self { at: 0, ..self }));
                Self { at, size, form: Form::Loop { stride, record: Record::new(&body, stride).map(Arc::new), body } }
            }
        }
    }

    pub(super) fn has_few_runs(&self) -> bool {
        self.runs_within(FEW_RUNS).is_some()
    }

    /// The number of runs, unless it is above `limit`.
    fn runs_within(&self, limit: usize) -> Option<usize> {
        let runs = match &self.form {
            Form::Run => 1,
            Form::Loop { body, .. } => {
                let count = self.size / body.size;
                if count > limit {
                    return None;
                }
                count * body.runs_within(limit / count)?
            }
            Form::Even { places, .. } => places.len(),
            Form::Uneven(parts) => parts.len(),
            Form::List(_) => return None,
        };
        (runs <= limit).then_some(runs)
    }
}
