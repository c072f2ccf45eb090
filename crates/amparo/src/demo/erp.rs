//! The ERP's side of the story: its key expires, and someone renews it and empties the inbox.

use std::error::Error;
use std::time::Duration;

use amparo_store::{Act, Pick};
use tokio::time::{Instant, sleep};

use super::{Stage, configure};

const CAUSE: &str = "key-expired";

impl Stage {
    /// What an operator does: puts the new key into the configuration, and releases what has parked.
    async fn renew(&self, key: u32) -> Result<(), Box<dyn Error>> {
        let gateway = &self.server.gateway;
        gateway.client.reload(configure(&self.with.providers, self.folder.path(), key)?);
        let pick = Pick::Cause { dependency: None, cause: CAUSE.into() };
        // It is refused when nothing has parked.
        let _ = gateway.store.act(pick, Act::Release { new_key: false }, "demo", Some("The key was renewed.")).await;
        Ok(())
    }

    pub(super) async fn keep_key_fresh(&self) -> Result<(), Box<dyn Error>> {
        let mut key = 0;
        loop {
            sleep(Duration::from_millis(100)).await;
            if key != self.script.known_key() {
                key = self.script.known_key();
                self.renew(key).await?;
            }
        }
    }

    /// Lets the sales that are still queued arrive, with every provider up.
    pub(super) async fn catch_up(&self) -> Result<(), Box<dyn Error>> {
        let (began, sold) = (Instant::now(), self.with.shop.total(super::Page::Sale).served);
        self.with.providers.end_faults();
        while (self.with.providers.sales() as u64) < sold && began.elapsed() < Duration::from_secs(5) {
            self.renew(self.script.valid_key()).await?;
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}
