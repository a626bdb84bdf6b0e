//! Prints each figure beside its peer's, as the rows of a Markdown table.

use crate::inputs::Program;

/// What a figure counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    Count,
    /// A count that is shown to its last digit.
    Exact,
}

/// How a ratio is taken, and the bound that it should meet.
#[derive(Clone, Copy)]
pub enum Goal {
    /// The peer's figure over ours.
    Faster(Option<f64>),
    /// Our figure over the peer's.
    Share(Option<f64>),
    /// Our figure over the peer's, where more is better.
    Multiple(Option<f64>),
    /// Our figure over that for a smaller input, and the most that it should be.
    Growth(f64),
}

/// Starts a table.
pub fn heading(title: &str) {
    println!("\n## {title}\n");
    line(["", "Sinter", "Peer", "Ratio (least–most)", "Goal"]);
    line(["---"; 5]);
}

/// Prints the medians of both sides, and the median of the ratios of their pairs.
pub fn row(what: &str, unit: Unit, ours: &[f64], peer: &[f64], goal: Goal) {
    let ratios = goal.ratios(ours, peer);
    let [ours, peer] = [ours, peer].map(|figures| unit.show(median(figures)));
    let ratio = goal.show_all(&ratios);
    line([what, &ours, &peer, &ratio, &goal.verdict(median(&ratios))]);
}

/// Rows that each program has, and the ratios that go into their geometric means.
#[derive(Default)]
pub struct Means(Vec<(String, Goal, Vec<f64>)>);

impl Means {
    /// Prints a program's row. The first goal is for that row, the second for the mean.
    pub fn row(
        &mut self,
        program: Program,
        what: &str,
        unit: Unit,
        [ours, peer]: [&[f64]; 2],
        [each, mean]: [Goal; 2],
    ) {
        row(&format!("{program}: {what}"), unit, ours, peer, each);
        let ratio = median(&each.ratios(ours, peer));
        match self.0.iter_mut().find(|(known, ..)| known == what) {
            Some((.., ratios)) => ratios.push(ratio),
            None => self.0.push((what.into(), mean, vec![ratio])),
        }
    }

    /// Prints the means.
    pub fn print(self) {
        for (what, goal, ratios) in self.0 {
            let logarithm = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>();
            let mean = (logarithm / ratios.len() as f64).exp();
            ratio(&format!("geometric mean: {what}"), &[mean], goal);
        }
    }
}

/// Prints a ratio that has no figures of its own.
pub fn ratio(what: &str, ratios: &[f64], goal: Goal) {
    line([
        what,
        "",
        "",
        &goal.show_all(ratios),
        &goal.verdict(median(ratios)),
    ]);
}

/// Prints the outcome of a check.
pub fn fact(what: &str, outcome: &str) {
    line([what, outcome, "", "", ""]);
}

/// The middle figure, or the mean of the middle two.
pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2])
}

fn line([what, ours, peer, ratio, goal]: [&str; 5]) {
    println!("| {what:<56} | {ours:>9} | {peer:>9} | {ratio:<28} | {goal} |");
}

/// Three significant digits, or all of those before the point.
fn digits(figure: f64) -> String {
    let decimals = (2.0 - figure.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{figure:.decimals$}")
}

impl Unit {
    fn show(self, figure: f64) -> String {
        let (scaled, unit) = match self {
            Unit::Seconds if figure < 1.0 => (figure * 1e3, "ms"),
            Unit::Seconds => (figure, "s"),
            Unit::Bytes if figure < 1e6 => (figure / 1e3, "kB"),
            Unit::Bytes => (figure / 1e6, "MB"),
            Unit::Count => (figure / 1e6, "M"),
            Unit::Exact => return figure.to_string(),
        };
        format!("{} {unit}", digits(scaled))
    }
}

impl Goal {
    fn ratios(self, ours: &[f64], peer: &[f64]) -> Vec<f64> {
        let pairs = ours.iter().zip(peer.iter().cycle());
        match self {
            Goal::Faster(_) => pairs.map(|(ours, peer)| peer / ours).collect(),
            _ => pairs.map(|(ours, peer)| ours / peer).collect(),
        }
    }

    fn show(self, ratio: f64) -> String {
        match self {
            Goal::Share(_) => format!("{:.1}%", ratio * 100.0),
            _ => format!("{}x", digits(ratio)),
        }
    }

    fn show_all(self, ratios: &[f64]) -> String {
        let middle = self.show(median(ratios));
        let [least, most] =
            [f64::min, f64::max].map(|pick| self.show(ratios.iter().copied().fold(f64::NAN, pick)));
        match ratios.len() {
            1 => middle,
            count => format!("{middle} ({least}–{most}, {count})"),
        }
    }

    fn verdict(self, ratio: f64) -> String {
        let (sign, bound, is_met) = match self {
            Goal::Faster(Some(bound)) | Goal::Multiple(Some(bound)) => ('≥', bound, ratio >= bound),
            Goal::Share(Some(bound)) | Goal::Growth(bound) => ('≤', bound, ratio <= bound),
            _ => return String::new(),
        };
        let outcome = if is_met { "met" } else { "MISSED" };
        format!("{sign} {} {outcome}", self.show(bound))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_and_verdicts() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), 3.0);
        assert_eq!(Goal::Faster(Some(10.0)).verdict(9.9), "≥ 10.0x MISSED");
        assert_eq!(Goal::Share(Some(0.5)).verdict(0.4), "≤ 50.0% met");
        assert_eq!(
            Goal::Faster(None).show_all(&[3.0, 1.0, 20.0]),
            "3.00x (1.00x–20.0x, 3)"
        );
    }
}
