//! Reports on a tenant with many rows, and on one with ten times as many.

use std::time::Instant;

use anyhow::Result;
use reqwest::Method;
use serde_json::json;

use crate::database::{Database, KINDS};
use crate::gateway::Gateway;
use crate::model::Model;
use crate::site::Site;
use crate::{median, millis, report};

const ROUNDS: usize = 200;

pub async fn at_ten_times_the_rows(model: &Model) -> Result<()> {
    for kind in KINDS {
        let database = Database::new(kind).await?;
        let site = Site::of_headstall(model, json!({ "storage": database.section() }))?;
        let (gateway, mut clients) = (Gateway::of_headstall(site).await?, Vec::new());
        for (name, factor) in [("small", 1), ("large", 10)] {
            let (client, site) = (gateway.add_tenant(name).await?, &gateway.site);
            client.turn("s", 1).await?;
            database.lengthen(site, name, "s", 2_000 * factor).await?;
            database.add_sessions(site, name, 2_000 * factor).await?;
            database.add_requests(site, name, 20_000 * factor).await?;
            clients.push(client);
        }
        let requests = [
            ("Usage totals", Method::GET, "/v1/usage?format=totals"),
            ("A page of sessions", Method::GET, "/v1/sessions?limit=50"),
            ("`/status`", Method::POST, "/v1/sessions/s/messages"),
        ];
        for (what, method, path) in requests {
            let mut walls = [Vec::new(), Vec::new()];
            for _ in 0..ROUNDS {
                for (client, walls) in clients.iter().zip(&mut walls) {
                    let request =
                        client.request(method.clone(), path).body(r#"{"text":"/status"}"#);
                    let start = Instant::now();
                    request.send().await?.error_for_status()?.bytes().await?;
                    walls.push(millis(start.elapsed()));
                }
            }
            let [small, large] = walls.map(median);
            let measured = format!("{large:.2} ms; at a tenth, {small:.2} ms");
            report(
                format!("{what} on {kind}"),
                measured,
                "the same, within a quarter",
                large <= 1.25 * small,
            );
        }
    }
    Ok(())
}
