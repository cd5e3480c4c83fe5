//! The dashboard and the alerts, against a Prometheus that scrapes a farm.

use serde_json::Value;

use crate::farm::{Farm, small};
use crate::support::{eventually, get, in_checkout};

fn ask(farm: &Farm, path: &str) -> Value {
    let page = get(farm.address("prometheus"), path).unwrap_or_else(|| panic!("refused: {path}"));
    serde_json::from_str::<Value>(&page).unwrap()["data"].take()
}

fn series(farm: &Farm, query: &str) -> Vec<Value> {
    let query: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    list(&ask(farm, &format!("/api/v1/query?query={query}"))["result"]).to_vec()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn every_panel_and_alert_finds_data_and_a_healthy_farm_raises_no_alert() {
    let farm = Farm::start(&["--prometheus"]);
    let dashboard = std::fs::read(in_checkout("deploy/monitoring/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let targets = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
    let expression =
        |target: &Value| target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
    let mut queries: Vec<_> = targets.map(expression).collect();

    let rules = ask(&farm, "/api/v1/rules");
    let rules = list(&rules["groups"][0]["rules"]);
    let manual = std::fs::read_to_string(in_checkout("docs/operations.md")).unwrap();
    for rule in rules {
        assert!(
            manual.contains(rule["name"].as_str().unwrap()),
            "{} is not explained",
            rule["name"]
        );
        // Less its comparison, a rule that names real series has a value.
        queries.push(rule["query"].as_str().unwrap().rsplitn(3, ' ').last().unwrap().to_owned());
    }
    assert!(queries.len() > 30);

    let (client, mut number) = (farm.client(), 0);
    for query in &queries {
        eventually(query, || {
            number += 1;
            (0..2).for_each(|_| drop(client.compile(small(number)).unwrap()));
            std::thread::sleep(std::time::Duration::from_millis(100));
            series(&farm, query).iter().any(|series| series["value"][1] != "NaN")
        });
    }
    eventually("every target to be scraped", || series(&farm, "up == 1").len() == 4);
    // On a busy machine, the rules about time may hold.
    for query in rules.iter().map(|rule| rule["query"].as_str().unwrap()) {
        let is_about_time = query.contains("_seconds") || query.contains(r#"tier="shared""#);
        assert!(series(&farm, query).is_empty() || is_about_time, "{query}");
    }
}
