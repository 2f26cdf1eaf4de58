//! The secret that the replicas share.

use super::{Error, Store, run};

impl Store {
    pub async fn webhook_key(&self) -> Result<Vec<u8>, Error> {
        run("get_webhook_key", sqlx::query_scalar("SELECT secret FROM webhook_key").fetch_one(&self.pool))
            .await
    }
}
