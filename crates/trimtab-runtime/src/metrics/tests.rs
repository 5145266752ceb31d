use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::Span;

use super::*;
use crate::scope::Scope;

fn counters(page: &Page, name: &str, help: &str, label: &'static str) -> Counters<1> {
    let definition = Definition::new(name, help, &[label], Type::Counter);
    Counters(page.add(definition, Maker::Program))
}

fn gauges(page: &Page, name: &str, label: &'static str, maker: Maker) -> Gauges<1> {
    Gauges(page.add(Definition::new(name, "Help.", &[label], Type::Gauge), maker))
}

fn panic_of(work: impl FnOnce()) -> String {
    let panic = catch_unwind(AssertUnwindSafe(work)).unwrap_err();
    panic.downcast_ref::<String>().unwrap().clone()
}

fn samples(page: &Page) -> Vec<String> {
    let text = page.render();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let mut samples: Vec<_> = lines.map(String::from).collect();
    samples.sort();
    samples
}

#[test]
fn the_page_is_in_prometheus_format_whatever_the_texts() {
    let page = Page::new();
    let add = |name, r#type| page.add(Definition::new(name, "Help", &[], r#type), Maker::Program);
    counters(&page, "E_total", "Two\nlines {} \\.", "a").add(["{} \"x\"\n"], 2);
    Gauges::<0>(add("level", Type::Gauge)).set([], 1.5);
    Histograms::<0>(add("took", Type::Histogram([1.0].into()))).observe([], 0.5);
    add("unused", Type::Counter);

    let expected = r#"# HELP E_total Two\nlines {} \\.
# TYPE E_total counter
E_total{a="{} \"x\"\n"} 2
# HELP level Help.
# TYPE level gauge
level 1.5
# HELP took Help.
# TYPE took histogram
took_sum 0.5
took_count 1
took_bucket{le="1.0"} 1
took_bucket{le="+Inf"} 1
"#;
    assert_eq!(page.render(), expected);
}

#[test]
fn each_use_of_a_mistaken_metric_names_it_and_the_page_stays_whole() {
    let histogram = |bounds: &[f64]| Type::Histogram(bounds.into());
    let page = Page::new();
    counters(&page, "made", "Help.", "a").add(["x"], 1);
    let took = Definition::new("took", "Help.", &[], histogram(&[1.0]));
    page.add(took, Maker::Program);
    gauges(&page, "size_sum", "a", Maker::Program);
    let before = page.render();

    let cases: [(&str, &[&str], Type, &str); 17] = [
        ("my-metric", &[], Type::Counter, "its name must be"),
        ("two words", &[], Type::Gauge, "its name must be"),
        ("größe", &[], Type::Gauge, "its name must be"),
        ("1st", &[], Type::Gauge, "its name must be"),
        ("", &[], Type::Counter, "its name must be"),
        ("process_open_fds", &[], Type::Gauge, "process's own"),
        ("a", &["app.name"], Type::Gauge, "label \"app.name\""),
        ("a", &["__name__"], Type::Gauge, "label \"__name__\""),
        ("a", &["b", "b"], Type::Gauge, "\"b\" twice"),
        ("a", &["le"], histogram(&[1.0]), "\"le\""),
        ("a", &[], histogram(&[1.0, 1.0]), "must rise"),
        ("a", &[], histogram(&[1.0, f64::NAN]), "must rise"),
        ("made", &["b"], Type::Counter, "taken"),
        ("made_total", &["a"], Type::Gauge, "taken"),
        ("took", &[], histogram(&[2.0]), "taken"),
        ("took_count", &[], Type::Gauge, "another metric, \"took\""),
        ("size", &[], histogram(&[1.0]), "metric, \"size_sum\""),
    ];
    for (name, labels, r#type, cause) in cases {
        let definition = Definition::new(name, "Help.", labels, r#type);
        let family = page.add(definition, Maker::Program);
        for _ in 0..2 {
            let message = panic_of(|| family.update(&mut labels.to_vec(), &|_| {}));
            let names_it = message.starts_with(&format!("the metric \"{name}"));
            assert!(names_it && message.contains(cause), "{message}");
        }
        assert_eq!(page.render(), before, "{name}");
    }
}

#[test]
fn the_very_same_metric_may_be_made_again() {
    let page = Page::new();
    for name in ["made", "made_total"] {
        counters(&page, name, "Help.", "a").add(["x"], 1);
    }
    assert_eq!(samples(&page), [r#"made_total{a="x"} 2"#]);
    assert_eq!(page.names(), ["made_total"]);
}

#[test]
fn the_frameworks_metric_wins_a_clash_even_if_it_comes_second() {
    let page = Page::new();
    let early = gauges(&page, "depth", "a", Maker::Program);
    early.set(["x"], 1.0);

    gauges(&page, "depth", "name", Maker::Framework).set(["y"], 2.0);

    assert_eq!(samples(&page), [r#"depth{name="y"} 2.0"#]);
    assert!(panic_of(|| early.set(["x"], 1.0)).contains("\"depth\""));
}

#[test]
fn a_member_cluster_has_series_of_its_own_until_it_goes() {
    let page = Page::new();
    let level = gauges(&page, "level", "a", Maker::Program);
    let by_hand = gauges(&page, "by_hand", "cluster", Maker::Program);
    let [east, west] = ["east", "west"].map(|it| Scope::of_member(it.into(), Span::none()));
    level.set(["x"], 1.0);
    east.enter(|| level.set(["x"], 2.0));
    west.enter(|| {
        level.set(["x"], 3.0);
        level.clear();
        level.set(["y"], 4.0);
        by_hand.set(["mine"], 5.0);
    });
    let mut expected = vec![
        r#"by_hand{cluster="mine"} 5.0"#,
        r#"level{a="x"} 1.0"#,
        r#"level{cluster="east",a="x"} 2.0"#,
        r#"level{cluster="west",a="y"} 4.0"#,
    ];
    assert_eq!(samples(&page), expected);

    west.close();
    page.forget_member(&"west".into());
    west.enter(|| level.set(["late"], 6.0));

    expected.pop();
    assert_eq!(samples(&page), expected);
}
