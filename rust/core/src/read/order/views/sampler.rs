//! Turns the numbered rows of a lane into rows of views.

use std::sync::Arc;

use super::ViewOptions;
use super::by_blocks::ByBlocks;
use super::schedule::Schedule;
use crate::Result;
use crate::random::hash;
use crate::read::order::lanes::{Group, Layout};
use crate::read::order::permutation::{Permutation, Shuffle};
use crate::read::view::Tree;
use crate::records::ViewRow;

/// The place at which a mix got its present weights. Its schedule starts there.
#[derive(Clone)]
pub struct MixOrigin {
    /// The epoch.
    pub epoch: u64,
    /// The position in that epoch.
    pub position: u64,
    /// For each lane, how many rows each source had given by then.
    pub draws: Vec<Vec<u64>>,
}

/// A row that was drawn.
#[derive(Clone)]
pub(super) struct Drawn {
    pub row: ViewRow,
    /// Its row id, which in a mix is its position before any bucketing.
    pub id: u64,
    /// Keeps its blocks in memory.
    pub group: Option<Arc<Group>>,
}

/// How many rows `lane` has given before `position` of `epoch`.
fn lane_rows_before(layout: Layout, lane: u64, epoch: u64, position: u64) -> u64 {
    epoch.wrapping_mul(layout.rows_in(lane, u64::MAX)).wrapping_add(layout.rows_before(lane, position))
}

impl MixOrigin {
    /// If the origin applies to the lane's row `row`, that row's number since the origin, and the draws before.
    fn since(origin: Option<&Self>, layout: Layout, lane: u64, row: u64) -> (u64, &[u64]) {
        let since =
            |origin: &Self| row.checked_sub(lane_rows_before(layout, lane, origin.epoch, origin.position));
        origin
            .and_then(|origin| {
                Some((since(origin)?, origin.draws.get(lane as usize).map_or(&[][..], Vec::as_slice)))
            })
            .unwrap_or((row, &[]))
    }
}

pub(super) fn draws_before(
    weights: &[u64],
    layout: Layout,
    origin: Option<&MixOrigin>,
    epoch: u64,
    position: u64,
) -> Vec<Vec<u64>> {
    let schedule = Schedule::new(weights, layout.lanes);
    let of_lane = |lane| {
        let (rows, earlier) =
            MixOrigin::since(origin, layout, lane, lane_rows_before(layout, lane, epoch, position));
        let mut counts = schedule.counts(lane, rows);
        counts.iter_mut().zip(earlier).for_each(|(count, earlier)| *count = count.wrapping_add(*earlier));
        counts
    };
    (0..layout.lanes).map(of_lane).collect()
}

enum Way {
    InSequence,
    /// It keeps the permutation of the latest epoch.
    Permuted(Shuffle, Option<(u64, Permutation)>),
    ByBlocks(Box<ByBlocks>),
}

struct ViewSampler {
    number: u32,
    rows: u64,
    way: Way,
}

impl ViewSampler {
    /// The row at `place` of the lane's part of the view's `epoch`. `part_len` gives the length of each lane's.
    fn row_at(
        &mut self,
        epoch: u64,
        lane: u64,
        place: u64,
        part_len: impl Fn(u64) -> u64,
    ) -> (u64, Option<Arc<Group>>) {
        let id = match &mut self.way {
            Way::InSequence => place,
            Way::Permuted(shuffle, _) if shuffle.buffer.is_some() => {
                Shuffle { epoch, ..*shuffle }.permute(self.rows, place..place + 1)[0]
            }
            Way::Permuted(shuffle, latest) => {
                latest.take_if(|(known, _)| *known != epoch);
                let new = || (epoch, Permutation::new(self.rows, Shuffle { epoch, ..*shuffle }.key(0)));
                latest.get_or_insert_with(new).1.at(place)
            }
            Way::ByBlocks(blocks) => return blocks.row_at(epoch, lane, place, part_len),
        };
        (id, None)
    }
}

enum Node {
    View(ViewSampler),
    Mix(Schedule, Vec<Node>),
}

impl Node {
    fn new(
        tree: &Tree,
        views: &mut u32,
        is_root: bool,
        layout: Layout,
        options: &ViewOptions,
    ) -> Result<Self> {
        let view = match tree {
            Tree::View(view) => view,
            Tree::Mix(mix) => {
                let sources =
                    mix.sources.iter().map(|source| Self::new(source, views, false, layout, options));
                return Ok(Self::Mix(
                    Schedule::new(&mix.weights, layout.lanes),
                    sources.collect::<Result<_>>()?,
                ));
            }
        };
        let number = std::mem::replace(views, *views + 1);
        let own = |shuffle: Shuffle| {
            if is_root { shuffle } else { Shuffle { seed: hash(shuffle.seed, number.into()), ..shuffle } }
        };
        let way = match (options.shuffle.map(own), options.lanes) {
            (None, _) => Way::InSequence,
            (Some(shuffle), None) => Way::Permuted(shuffle, None),
            (Some(shuffle), Some(_)) => {
                Way::ByBlocks(Box::new(ByBlocks::new(Arc::clone(view), shuffle, layout, options.sharding)?))
            }
        };
        Ok(Self::View(ViewSampler { number, rows: view.rows(), way }))
    }

    /// The lane's draw number `draw`, of a source that runs through its own epochs.
    ///
    /// The lanes' draws are dealt in turn from one sequence, so all lanes use up an epoch of the source together.
    fn draw(&mut self, layout: Layout, lane: u64, draw: u64) -> (ViewRow, Option<Arc<Group>>) {
        match self {
            Self::Mix(schedule, sources) => {
                let (source, earlier) = schedule.locate(lane, draw);
                sources[source].draw(layout, lane, earlier)
            }
            Self::View(view) => {
                let rows = view.rows.max(1);
                let epoch = layout.turn_of(lane, draw) / rows;
                let before = |lane, epoch: u64| layout.turns_before(lane, epoch.saturating_mul(rows));
                let place = draw.saturating_sub(before(lane, epoch)).min(rows - 1);
                let (id, group) =
                    view.row_at(epoch, lane, place, |lane| before(lane, epoch + 1) - before(lane, epoch));
                (ViewRow { id, salt: hash(epoch, view.number.into()), view: view.number }, group)
            }
        }
    }
}

pub(super) struct Sampler {
    root: Node,
    layout: Layout,
    epoch: u64,
    origin: Option<MixOrigin>,
}

impl Sampler {
    pub fn new(tree: &Tree, layout: Layout, options: &mut ViewOptions) -> Result<Self> {
        let root = Node::new(tree, &mut 0, true, layout, options)?;
        Ok(Self { root, layout, epoch: options.epoch, origin: options.origin.take() })
    }

    /// The lane's row number `row` in this epoch.
    pub fn draw(&mut self, lane: u64, row: u64) -> Drawn {
        let layout = self.layout;
        match &mut self.root {
            Node::View(view) => {
                let (id, group) = view.row_at(self.epoch, lane, row, |lane| layout.rows_in(lane, u64::MAX));
                Drawn { row: ViewRow { id, ..ViewRow::default() }, id, group }
            }
            Node::Mix(schedule, sources) => {
                let since_start = lane_rows_before(layout, lane, self.epoch, 0).wrapping_add(row);
                let (since, before) = MixOrigin::since(self.origin.as_ref(), layout, lane, since_start);
                let (source, earlier) = schedule.locate(lane, since);
                let draw = earlier.wrapping_add(before.get(source).copied().unwrap_or(0));
                let (drawn, group) = sources[source].draw(layout, lane, draw);
                Drawn { row: drawn, id: layout.position_of(lane, row), group }
            }
        }
    }
}
