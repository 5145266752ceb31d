//! The main ratios, as an SVG bar chart.

use crate::report::{Measure, Report, ratio};

const CHARTED: [Measure; 10] = [
    Measure::EmptyMemory,
    Measure::StartupMemory,
    Measure::PeakMemory,
    Measure::StartupCpu,
    Measure::FirstPod,
    Measure::RolloutCpu,
    Measure::RolloutWrites,
    Measure::RolloutConflicts,
    Measure::RolloutTime,
    Measure::TermFailover,
];
const ROW: usize = 26;
/// Where the bars begin, and how long upstream's is.
const LEFT: f64 = 290.0;
const FULL: f64 = 400.0;

pub fn draw(report: &Report) -> String {
    let mut body = String::new();
    let mut y = 40;
    for measure in CHARTED {
        let Some(ratio) = report.figures.get(&measure).and_then(ratio) else {
            continue;
        };
        let (name, _) = measure.name_and_unit();
        let width = ratio.min(1.0) * FULL;
        let line = y + 14;
        body += &format!(
            "<text x=\"{}\" y=\"{line}\" text-anchor=\"end\">{name}</text>\
             <rect x=\"{LEFT}\" y=\"{y}\" width=\"{FULL}\" height=\"18\" fill=\"#d8dee4\"/>\
             <rect x=\"{LEFT}\" y=\"{y}\" width=\"{width:.1}\" height=\"18\" fill=\"#0969da\"/>\
             <text x=\"{}\" y=\"{line}\">{:.1}%</text>\n",
            LEFT - 8.0,
            LEFT + FULL + 8.0,
            ratio * 100.0,
        );
        y += ROW;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{}\" \
         font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"{LEFT}\" y=\"24\">trimtab (blue) as a share of upstream (grey)</text>\n\
         {body}</svg>\n",
        y + 10
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manager::Which;

    #[test]
    fn a_bar_is_as_long_as_its_ratio() {
        let mut report = Report::default();
        report.set(Which::Upstream, Measure::PeakMemory, 600.0);
        report.set(Which::Trimtab, Measure::PeakMemory, 30.0);
        assert!(
            ["width=\"20.0\"", ">5.0%<"]
                .iter()
                .all(|part| draw(&report).contains(part))
        );
    }
}
