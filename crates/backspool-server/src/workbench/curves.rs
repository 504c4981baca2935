//! A run's metrics. A line joins each checkpoint to its parent, so none runs backwards after a resume.

use std::collections::{BTreeSet, HashMap};

use backspool::{Checkpoint, CheckpointId, Result};
use maud::{Markup, html};

use super::view::View;
use super::{frame, rail};

/// The most checkpoints on a chart.
const POINTS: usize = 300;
/// Finding the best takes a walk through the run, so in a longer one it waits to be asked for.
const RANKED: u32 = 1000;
const CHARTS: usize = 24;

/// The plot's edges, within a picture of 720 by 250.
const ACROSS: [f64; 2] = [64.0, 696.0];
const UP: [f64; 2] = [212.0, 26.0];

/// Maps a range of values onto one of the picture's axes.
struct Scale {
    values: [f64; 2],
    edges: [f64; 2],
}

pub fn render(view: &View) -> Result<Markup> {
    let listed = view.thread.checkpoints_before(view.address.below.unwrap_or(u32::MAX));
    let mut listed: Vec<Checkpoint> = listed.take(POINTS + 1).collect::<Result<_>>()?;
    let older =
        listed.drain(POINTS.min(listed.len())..).next().map(|next| next.id().position() + 1);
    listed.retain(|checkpoint| checkpoint.step().is_some());
    let rule = view.info.policy.as_ref().and_then(|policy| policy.keep_best.as_ref());
    let best = match view.address.at.as_deref() {
        Some("best") => view.chosen.clone(),
        _ => rule
            .filter(|_| view.info.checkpoints <= RANKED)
            .map(|rule| view.thread.best(rule))
            .transpose()?
            .flatten(),
    };
    let metrics: BTreeSet<&String> =
        listed.iter().flat_map(|checkpoint| checkpoint.metrics().keys()).collect();
    let branches = branches(&listed);
    Ok(html! {
        @if metrics.is_empty() { (frame::nothing("No checkpoint has metrics. Pass them to save.")) }
        p.legend {
            @if branches.values().any(|&branch| branch > 0) {
                span.branch-0 { "The newest branch" } span.branch-1.abandoned { "Abandoned branches" }
            }
            @if let Some((rule, best)) = rule.zip(best.as_ref()) {
                a href=(view.address.moved_to(Some(best)).url()) { "Best " (rule.metric) ": " (frame::name_of(best)) }
            } @else if rule.is_some() && view.info.checkpoints > RANKED {
                a href=(view.address.with(|to| to.at = Some("best".into()))) { "Find the best" }
            }
        }
        @for metric in metrics.into_iter().take(CHARTS) {
            h3 { (metric) }
            (chart(view, metric, &listed, &branches, best.as_ref().map(Checkpoint::id)))
        }
        @if older.is_some() { a.more href=(view.address.with(|to| to.below = older)) { "Earlier checkpoints" } }
    })
}

/// Numbers each branch, from 0 for that of the newest checkpoint. A parent is on its newest child's.
fn branches(newest_first: &[Checkpoint]) -> HashMap<CheckpointId, usize> {
    let (mut branches, mut unused) = (HashMap::new(), 0..);
    for checkpoint in newest_first {
        let own = *branches.entry(checkpoint.id()).or_insert_with(|| unused.next().unwrap_or(0));
        if let Some(parent) = checkpoint.parent() {
            let known = branches.entry(parent).or_insert(own);
            *known = own.min(*known);
        }
    }
    branches
}

fn chart(
    view: &View,
    metric: &str,
    listed: &[Checkpoint],
    branches: &HashMap<CheckpointId, usize>,
    best: Option<CheckpointId>,
) -> Markup {
    let point = |checkpoint: &Checkpoint| {
        Some((
            checkpoint.step()? as f64,
            *checkpoint.metrics().get(metric).filter(|value| value.is_finite())?,
        ))
    };
    let points = || listed.iter().filter_map(point);
    let (x, y) =
        (Scale::of(points().map(|at| at.0), ACROSS), Scale::of(points().map(|at| at.1), UP));
    // For each checkpoint, the last point on the way to it: not all of them have every metric.
    let mut reached: HashMap<CheckpointId, (f64, f64)> = HashMap::new();
    let mut marks = Vec::new();
    for checkpoint in listed.iter().rev() {
        let from = checkpoint.parent().and_then(|parent| reached.get(&parent).copied());
        let to = point(checkpoint).map(|(step, value)| (x.place(step), y.place(value)));
        reached.extend(to.or(from).map(|at| (checkpoint.id(), at)));
        marks.extend(to.map(|to| (checkpoint, from.unwrap_or(to), to, branches[&checkpoint.id()])));
    }
    let colour = |branch: usize| rail::colour(if branch == 0 { 0 } else { 1 + (branch - 1) % 4 });
    html! {
        svg.chart viewBox="0 0 720 250" role="img" aria-label={ (metric) " by step, at " (frame::count(marks.len(), "checkpoint")) } {
            @for tick in y.ticks(0.0) {
                path.grid d={ "M" (ACROSS[0]) " " (y.place(tick)) "H" (ACROSS[1]) } {}
                text x=(ACROSS[0] - 10.0) y=(y.place(tick) + 4.0) text-anchor="end" { (rounded(tick, 8)) }
            }
            @for tick in x.ticks(1.0) { text x=(x.place(tick)) y="238" text-anchor="middle" { (tick) } }
            @for (_, from, to, branch) in &marks {
                path.(colour(*branch)).abandoned[*branch > 0] d=(format!("M{} {}L{} {}", from.0, from.1, to.0, to.1)) {}
            }
            @for (checkpoint, _, (x, y), branch) in &marks {
                circle.(colour(*branch)).chosen[view.is_chosen(checkpoint)] cx=(x) cy=(y) r="3.5"
                    data-action="visit" data-url=(view.address.moved_to(Some(checkpoint)).url())
                {
                    title { (frame::name_of(checkpoint)) ": " (checkpoint.metrics()[metric]) }
                }
                @if best == Some(checkpoint.id()) {
                    circle.best cx=(x) cy=(y) r="8" {}
                    text.best x=(x) y=(y - 14.0) text-anchor="middle" { "best" }
                }
            }
        }
    }
}

impl Scale {
    fn of(values: impl Iterator<Item = f64>, edges: [f64; 2]) -> Self {
        let ends =
            values.map(|value| [value, value]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        let [low, high] = ends.unwrap_or_default();
        let margin = if low == high { low.abs().max(1.0) / 2.0 } else { 0.0 };
        Self { values: [low - margin, high + margin], edges }
    }

    fn place(&self, value: f64) -> f64 {
        let ([low, high], [start, end]) = (self.values, self.edges);
        ((start + (value - low) / (high - low) * (end - start)) * 10.0).round() / 10.0
    }

    /// A few round values, at least `least` apart.
    fn ticks(&self, least: f64) -> impl Iterator<Item = f64> {
        let [low, high] = self.values;
        let unit = 10f64.powf(((high - low) / 5.0).log10().floor());
        let apart = [1.0, 2.0, 5.0, 10.0]
            .map(|times| times * unit)
            .into_iter()
            .find(|apart| (high - low) / apart <= 6.0);
        let apart = apart.unwrap_or(unit).max(least);
        (0..7)
            .map(move |place| ((low / apart).ceil() + f64::from(place)) * apart)
            .filter(move |tick| *tick <= high)
    }
}

/// To four significant digits.
pub fn figure(value: f64) -> String {
    rounded(value, 3)
}

fn rounded(value: f64, decimals: usize) -> String {
    let rounded: f64 = format!("{value:.decimals$e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 | 1e-4..1e6 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}
