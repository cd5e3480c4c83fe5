//! The report: one page that loads nothing else.

use std::fmt::Write;

use html_escape::encode_text;
use plotters::prelude::*;
use wavesmith_client::v1::Origin;

use crate::results::{HEADINGS, Results, Sample, Series, Times, time};

const STYLE: &str = "
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1160px; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.15em; margin-top: 2em; border-top: 1px solid #ccc; padding-top: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .9em; text-align: right; border-bottom: 1px solid #eee }
td:first-child { text-align: left }
figure { display: inline-block; vertical-align: top; width: 560px; max-width: 100%; margin: 1em 1em 0 0 }
figure svg { max-width: 100%; height: auto }
figure span { margin-right: 1em; white-space: nowrap; font-size: .9em }
.fault { color: #b00; font-weight: bold }";
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [(u8, u8, u8); 6] =
    [(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), (230, 159, 0), (86, 180, 233)];
const TIME_SLICES: usize = 40;
const SECONDS: &str = "seconds into the run";
/// Its points are counts of nines: 1 is p90, 2 is p99.
const PERCENTILE: &str = "percentile";

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Plain,
    Percent,
    /// Seconds, on a logarithmic scale.
    Latency,
}

pub fn page(all: &[(String, Results)]) -> anyhow::Result<String> {
    let command = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let mut page = format!(
        "<!doctype html><html lang=en><meta charset=utf-8><title>Wavesmith load test</title>\
         <style>{STYLE}</style><h1>Wavesmith load test</h1><p><code>wavesmith-load {}</code>\
         <p>A request's latency counts from when it was due. A failed request counts as endless.\n",
        encode_text(&command)
    );
    for (title, results) in all {
        writeln!(page, "<h2>{}</h2>", encode_text(title))?;
        if !results.samples.is_empty() {
            let rows =
                results.rows().into_iter().map(|row| format!("<tr><td>{}", row.join("<td>")));
            writeln!(
                page,
                "<table><tr><th>{}{}</table>",
                HEADINGS.join("<th>"),
                rows.collect::<String>()
            )?;
        }
        for (class, lines) in [("note", &results.notes), ("fault", &results.faults)] {
            lines.iter().try_for_each(|line| {
                writeln!(page, "<p class={class}>{}</p>", encode_text(line))
            })?;
        }
        if !results.samples.is_empty() {
            page += &plots(results)?;
        }
        for (title, points) in &results.gauges {
            page += &plot(title, SECONDS, Axis::Plain, &[(String::new(), points.clone())])?;
        }
    }
    Ok(page)
}

fn plots(results: &Results) -> anyhow::Result<String> {
    let end = results.samples.iter().map(|sample| sample.due.as_secs_f64()).fold(1e-3, f64::max);
    let width = end / TIME_SLICES as f64;
    let mut slices = vec![Vec::new(); TIME_SLICES];
    for sample in &results.samples {
        slices[((sample.due.as_secs_f64() / width) as usize).min(TIME_SLICES - 1)].push(sample);
    }
    let over_time = |name: &str, value: &dyn Fn(&[&Sample]) -> f64| {
        let point = |(index, slice): (usize, &Vec<_>)| ((index as f64 + 0.5) * width, value(slice));
        (name.to_owned(), slices.iter().enumerate().map(point).collect::<Vec<_>>())
    };
    let by_class = |series: &dyn Fn(&'static str) -> Series| {
        results.classes().into_iter().map(series).collect::<Vec<_>>()
    };
    let latency = |share| {
        by_class(&|class| {
            over_time(class, &|slice| {
                Times::latencies(slice.iter().copied().filter(|s| s.class == class)).within(share)
            })
        })
    };
    let tails = by_class(&|class| {
        let times = Times::latencies(results.of(class));
        let nines = (3..=60).map(|step| f64::from(step) / 10.0);
        let nines = nines.take_while(|nines| 10f64.powf(*nines) <= times.count() as f64);
        (
            class.to_owned(),
            nines.map(|nines| (nines, times.within(1.0 - 0.1f64.powf(nines)))).collect(),
        )
    });
    let origins = [Origin::Memory, Origin::Miss, Origin::Disk, Origin::Shared, Origin::Joined];
    let share = |name, is_counted: &dyn Fn(&Sample) -> bool| {
        over_time(name, &|slice| {
            100.0 * slice.iter().filter(|s| is_counted(s)).count() as f64 / slice.len() as f64
        })
    };
    let mut origins =
        origins.map(|origin| share(origin.name(), &|s| s.origin == Some(origin))).to_vec();
    origins.push(share("refused or failed", &|s| s.origin.is_none()));
    Ok([
        plot("Latency, p50", SECONDS, Axis::Latency, &latency(0.5))?,
        plot("Latency, p99", SECONDS, Axis::Latency, &latency(0.99))?,
        plot("Latency by percentile", PERCENTILE, Axis::Latency, &tails)?,
        plot("Hit rate: what became of the requests", SECONDS, Axis::Percent, &origins)?,
    ]
    .concat())
}

fn plot(title: &str, x_title: &str, axis: Axis, series: &[Series]) -> anyhow::Result<String> {
    let place = |&(x, y): &(f64, f64)| {
        let y = if axis == Axis::Latency { y.log10() } else { y };
        y.is_finite().then_some((x, y))
    };
    let points = || series.iter().flat_map(|(_, points)| points.iter().filter_map(place));
    let right = points().map(|(x, _)| x).fold(0.1, f64::max) * 1.02;
    let highest = |least| points().map(|(_, y)| y).fold(least, f64::max);
    let (bottom, top) = match axis {
        Axis::Plain => (0.0, highest(1.0) * 1.1),
        Axis::Percent => (0.0, 102.0),
        Axis::Latency => {
            (points().map(|(_, y)| y).fold(-4.0, f64::min).floor(), highest(-3.0).ceil())
        }
    };
    let label = |y: &f64| match axis {
        Axis::Plain => format!("{y}"),
        Axis::Percent => format!("{y}%"),
        Axis::Latency => time(10f64.powf(*y)).replace(".00 ", " ").replace(".0 ", " "),
    };
    let is_nines = x_title == PERCENTILE;
    let (right, x_labels) =
        if is_nines { (right.ceil(), right.ceil() as usize + 1) } else { (right, 11) };
    let x_label = |x: &f64| match is_nines {
        true => format!("p{:.*}", (*x as usize).saturating_sub(2), 100.0 - 100.0 * 0.1f64.powf(*x)),
        false => format!("{}", (x * 100.0).round() / 100.0),
    };
    let (mut svg, mut legend) = (String::new(), String::new());
    {
        let area = SVGBackend::with_string(&mut svg, (560, 260)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(10)
            .margin_right(25)
            .x_label_area_size(40)
            .y_label_area_size(55)
            .build_cartesian_2d(0.0..right, bottom..top)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(("sans-serif", 15))
            .x_desc(x_title)
            .x_labels(x_labels)
            .x_label_formatter(&x_label)
            .y_labels(if axis == Axis::Latency { (top - bottom) as usize + 1 } else { 6 })
            .y_label_formatter(&label)
            .draw()?;
        for ((name, points), &(r, g, b)) in series.iter().zip(COLOURS.iter().cycle()) {
            if points.iter().any(|(_, y)| *y > 0.0) {
                let style = RGBColor(r, g, b).filled().stroke_width(2);
                // A slice with no request is a gap in the line.
                for run in
                    points.split(|point| place(point).is_none()).filter(|run| !run.is_empty())
                {
                    let line = LineSeries::new(run.iter().filter_map(place), style);
                    chart.draw_series(line.point_size(if run.len() == 1 { 3 } else { 0 }))?;
                }
                if !name.is_empty() {
                    write!(legend, "<span><b style='color:rgb({r},{g},{b})'>━</b> {name}</span> ")?;
                }
            }
        }
        area.present()?;
    }
    Ok(format!("<figure><figcaption><b>{title}</b><br>{legend}</figcaption>{svg}</figure>\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_words_stay_text_and_a_run_of_failures_can_be_drawn() {
        let samples = vec![Sample { has_failed: true, ..Sample::default() }];
        let results =
            Results { samples, faults: vec!["<script>".to_owned()], ..Results::default() };
        let page = page(&[(String::new(), results)]).unwrap();
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    }
}
