//! The shop's back office. No visitor waits for its calls; they give the report and the inbox something to show.

use std::time::Duration;

use http::Request;
use tokio::time::interval;

use super::Stage;

impl Stage {
    pub(super) async fn run_office(&self) {
        let (client, mut ticks) = (&self.server.gateway.client, interval(Duration::from_millis(50)));
        for number in 0_u64.. {
            ticks.tick().await;
            // Products whose number ends in 0 are locked, and the warehouse of product 9 is offline.
            let product = match number % 80 {
                41 => 9,
                turn if turn % 4 == 0 => 100 + turn * 10,
                turn => 101 + turn * 10,
            };
            let stock = ("catalogue", Request::get(format!("/stock/{product}")).body(String::new()));
            let customer = || format!(r#"{{"customer": {number}, "tax_id": "20-1"}}"#);
            let customer = (number % 200 == 0).then(|| ("erp", Request::post("/customers").body(customer())));
            for (dependency, request) in [stock].into_iter().chain(customer) {
                tokio::spawn(client.send(dependency, request.expect("a plain path")));
            }
        }
    }
}
