//! The people who have written to a bot directly, and their pairing.

use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use strum::{Display, EnumString};

use super::ChatItem;
use crate::Storage;
use crate::sql::{Batch, Row, Statement, sql};

const COLUMNS: &str = "sender, name, chat, standing, code, expires";

#[derive(Clone)]
pub struct Peer {
    pub sender: String,
    pub name: String,
    /// The id of their direct chat with the bot.
    pub chat: String,
    pub standing: Standing,
    /// Empty unless they wait to be paired.
    pub code: String,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    /// They have only what the config gives them.
    Known,
    Paired,
    Owner,
}

impl Storage {
    pub async fn peer(&self, tenant: &TenantId, bot: &str, sender: &str) -> Result<Option<Peer>> {
        let select =
            format!("SELECT {COLUMNS} FROM peers WHERE (tenant, bot, sender) = (?1, ?2, ?3)");
        Ok(self.rows(sql!(select, tenant, bot, sender).quick(), peer).await?.pop())
    }

    /// Up to a thousand: those who wait to be paired, then those who may approve, then the paired.
    pub async fn peers(&self, tenant: &TenantId, bot: &str) -> Result<Vec<Peer>> {
        let select = format!(
            "SELECT {COLUMNS} FROM peers WHERE tenant = ?1 AND bot = ?2 AND (code = '' OR expires > ?3)
             ORDER BY code = '', standing <> 'owner', expires DESC, standing <> 'paired', sender LIMIT 1000"
        );
        self.report(Some(tenant), sql!(select, tenant, bot, Timestamp::now()), peer).await
    }

    /// Stores all of `peer` but its standing, which only [`Self::set_standing`] changes.
    pub async fn put_peer(&self, tenant: &TenantId, bot: &str, peer: &Peer) -> Result<()> {
        self.run(upsert(tenant, bot, peer)).await.map(drop)
    }

    /// Like [`Self::put_peer`] for one with a code, which `reply` tells them. Returns false if `most`
    /// have a code already.
    pub async fn add_pairing_request(
        &self,
        tenant: &TenantId,
        bot: &str,
        peer: &Peer,
        most: usize,
        reply: ChatItem,
    ) -> Result<bool> {
        let (own, now) = ("WHERE tenant = ?1 AND bot = ?2 AND code <> ''", Timestamp::now());
        let mut batch = Batch::of([
            // This locks the row, so that replicas count one after the other.
            sql!(
                "UPDATE bots SET undelivered = undelivered WHERE tenant = ?1 AND id = ?2",
                tenant,
                bot
            ),
            sql!(format!("DELETE FROM peers {own} AND expires <= ?3"), tenant, bot, now),
            upsert(tenant, bot, peer),
        ])
        .sending(tenant, Some(reply));
        let has_room = format!("SELECT 1 WHERE ?3 >= (SELECT count(*) FROM peers {own})");
        batch.statements.push(sql!(has_room, tenant, bot, most).guard());
        self.run(batch).await
    }

    /// Also ends any request of theirs. Returns false if there is no such peer.
    pub async fn set_standing(
        &self,
        tenant: &TenantId,
        bot: &str,
        sender: &str,
        standing: Standing,
    ) -> Result<bool> {
        let update = "UPDATE peers SET standing = ?4, code = '', expires = 0
                      WHERE (tenant, bot, sender) = (?1, ?2, ?3) RETURNING 1";
        self.run(Batch::from(sql!(update, tenant, bot, sender, standing.to_string())).synced())
            .await
    }
}

fn upsert(
    tenant: &TenantId,
    bot: &str,
    Peer { sender, name, chat, code, expires, .. }: &Peer,
) -> Statement {
    let upsert = "INSERT INTO peers VALUES (?1, ?2, ?3, ?4, ?5, 'known', ?6, ?7)
                  ON CONFLICT (tenant, bot, sender) DO UPDATE SET name = ?4, chat = ?5, code = ?6, expires = ?7";
    sql!(upsert, tenant, bot, sender, name, chat, code, *expires)
}

fn peer(row: &mut Row) -> anyhow::Result<Peer> {
    let (sender, name, chat) = (row.take()?, row.take()?, row.take()?);
    let standing = row.take::<String>()?.parse()?;
    Ok(Peer { sender, name, chat, standing, code: row.take()?, expires: row.take()? })
}
