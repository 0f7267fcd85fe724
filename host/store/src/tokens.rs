//! The tokens that a tenant has beside its main one. Only their hashes are stored.

use headstall_types::{Result, Scope, TenantId, UserId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Batch, Json, Row, sql};
use super::steps::Rows;
use super::{Storage, tenants};

/// A token holds until it expires, or until one that it was made by ends. `?2` is the time.
const IS_VALID: &str = "expires > ?2
    AND EXISTS (SELECT 1 FROM tenants WHERE tenants.id = tokens.tenant AND token = coalesce(tokens.root, token))
    AND (parent IS NULL OR EXISTS (
        SELECT 1 FROM tokens AS maker WHERE maker.tenant = tokens.tenant AND maker.id = tokens.parent))";

/// A token, without its text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenInfo {
    /// What revokes it.
    pub id: String,
    /// What its maker called it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What it may do.
    pub scopes: Vec<Scope>,
    /// The one end user whose sessions and files it reaches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<UserId>,
    /// The agents that this user may talk to, beside the default one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<String>,
    /// When it was made.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// When it ends. Absent if it never does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires: Option<Timestamp>,
}

#[doc(hidden)]
impl TokenInfo {
    /// A token that is made now, for no user, with no name and no end.
    pub fn new(id: String, scopes: Vec<Scope>) -> Self {
        let (name, user, agents, expires) = Default::default();
        Self { id, name, scopes, user, agents, created: Timestamp::now(), expires }
    }
}

pub struct StoredToken {
    pub tenant: TenantId,
    pub info: TokenInfo,
    /// The hash of the tenant's main token, if it comes from that.
    pub root: Option<String>,
}

impl Storage {
    /// `parent` is the id of the token that makes it, unless that is the main one.
    pub async fn add_token(
        &self,
        hash: String,
        StoredToken { tenant, info, root }: &StoredToken,
        parent: Option<String>,
    ) -> Result<()> {
        // Each new token removes a few that have expired, so they never pile up.
        let prune = "DELETE FROM tokens WHERE hash IN (
                         SELECT hash FROM tokens WHERE tenant = ?1 AND expires <= ?2 LIMIT 16)";
        let (user, expires) = (info.user.as_ref().map_or("", UserId::as_str), info.expires);
        let insert = sql!(
            "INSERT INTO tokens VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            hash,
            tenant,
            &info.id,
            user,
            expires.unwrap_or(Timestamp::MAX),
            root.clone(),
            parent,
            Json(info),
        );
        let batch = Batch::of([sql!(prune, tenant, Timestamp::now()), insert]);
        self.run_paced(tenant, batch.quick().synced()).await.map(drop)
    }

    pub async fn valid_token(&self, hash: String) -> Result<Option<StoredToken>> {
        let select =
            format!("SELECT tenant, info, root FROM tokens WHERE hash = ?1 AND {IS_VALID}");
        let read = |row: &mut Row| {
            Ok(StoredToken { tenant: row.take()?, info: row.json()?, root: row.take()? })
        };
        Ok(self.rows(sql!(select, hash, Timestamp::now()).quick(), read).await?.pop())
    }

    /// Up to `limit` valid tokens whose ids sort behind `after`: one user's, or else those of none.
    pub async fn tokens(
        &self,
        tenant: &TenantId,
        user: Option<&UserId>,
        after: &str,
        limit: usize,
    ) -> Result<Vec<TokenInfo>> {
        let select = format!(
            "SELECT info FROM tokens WHERE tenant = ?1 AND {IS_VALID} AND end_user = ?3 AND id > ?4
             ORDER BY id LIMIT ?5"
        );
        let select =
            sql!(select, tenant, Timestamp::now(), user.map_or("", UserId::as_str), after, limit);
        self.report(Some(tenant), select, Row::json).await
    }

    /// Returns whether there was such a token.
    pub async fn revoke_token(&self, tenant: &TenantId, id: &str) -> Result<bool> {
        let delete =
            sql!("DELETE FROM tokens WHERE tenant = ?1 AND id = ?2 RETURNING 1", tenant, id);
        self.run(Batch::from(delete).synced().waking(tenants::topic(tenant))).await
    }

    /// Deletes the tokens that have ended with the tenant's main one.
    pub async fn prune_tokens(&self, tenant: &TenantId) -> Result<()> {
        let filter = sql!(format!("tenant = ?1 AND NOT ({IS_VALID})"), tenant, Timestamp::now());
        self.delete_in_steps(
            tenant,
            Rows { table: "tokens", filter, order: "id".into(), payload: "info" },
        )
        .await
    }
}
