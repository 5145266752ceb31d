//! The ratios that have a target, as an SVG bar chart.

use crate::report::{Measure, Report, ratio};

const ROW: usize = 26;
/// Where the bars begin, and how long Go's is.
const LEFT: f64 = 290.0;
const FULL: f64 = 400.0;

pub fn draw(report: &Report) -> String {
    let headline = report
        .figures
        .iter()
        .filter(|(it, _)| !matches!(it, Measure::Replacement(..) | Measure::Removal(..)));
    let rows = headline.filter_map(|(measure, samples)| {
        let (name, _, target) = measure.describe();
        Some((name, ratio(samples)?, target?))
    });
    let mut body = String::new();
    let mut y = 40;
    for (name, ratio, target) in rows {
        let width = ratio.min(1.0) * FULL;
        let mark = LEFT + target * FULL;
        let line = y + 14;
        body += &format!(
            "<text x=\"{}\" y=\"{line}\" text-anchor=\"end\">{name}</text>\
             <rect x=\"{LEFT}\" y=\"{y}\" width=\"{FULL}\" height=\"18\" fill=\"#d8dee4\"/>\
             <rect x=\"{LEFT}\" y=\"{y}\" width=\"{width:.1}\" height=\"18\" fill=\"#0969da\"/>\
             <rect x=\"{mark:.1}\" y=\"{y}\" width=\"2\" height=\"18\"/>\
             <text x=\"{}\" y=\"{line}\">{:.1}%</text>\n",
            LEFT - 8.0,
            LEFT + FULL + 8.0,
            ratio * 100.0,
        );
        y += ROW;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"{LEFT}\" y=\"24\">trimtab (blue) as a share of Go (grey); black marks the target</text>\n{body}</svg>\n",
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
        report.set(Which::Go, Measure::PeakMemory, 600.0);
        report.set(Which::Trimtab, Measure::PeakMemory, 30.0);
        assert!(
            ["width=\"20.0\"", ">5.0%<"]
                .iter()
                .all(|part| draw(&report).contains(part))
        );
    }
}
