//! Each pipeline's compile time against RADV's.

use std::path::Path;

use plotters::prelude::*;

use super::Run;

/// Milliseconds.
const RANGE: std::ops::Range<f64> = 0.01..1000.0;
const GUIDES: [(f64, &str, RGBColor); 3] = [
    (1.0, "As fast", RGBColor(60, 60, 60)),
    (4.0, "4 times as fast", RGBColor(213, 94, 0)),
    (10.0, "10 times as fast", RGBColor(0, 158, 115)),
];

pub fn draw(run: &Run, driver: &str, path: &Path) -> anyhow::Result<()> {
    let area = SVGBackend::new(path, (720, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let title = format!("Compile time of {} real pipelines for {}", run.samples.len(), run.gpu);
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .margin_right(40)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d((10.0 * RANGE.start..RANGE.end).log_scale(), RANGE.log_scale())?;
    let label = |time: &f64| format!("{} ms", (time * 100.0).round() / 100.0);
    (chart.configure_mesh().max_light_lines(0).bold_line_style(BLACK.mix(0.08)))
        .x_desc(format!("{driver}, with ACO"))
        .y_desc("Wavesmith")
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .label_style(("sans-serif", 14))
        .draw()?;
    for (times, name, color) in GUIDES {
        let ends = [10.0 * RANGE.start, RANGE.end].map(|x| (x, x / times));
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], color);
        chart.draw_series(LineSeries::new(ends, color))?.label(name).legend(sample);
    }
    let dot = RGBColor(0, 102, 204).mix(0.45).filled();
    chart.draw_series(
        run.samples.iter().map(|s| Circle::new((s.radv / 1e3, s.ours / 1e3), 2, dot)),
    )?;
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 14))
        .draw()?;
    Ok(area.present()?)
}
