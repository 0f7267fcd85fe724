//! The options that go with every command, and the host that they lead to.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use headstall::{
    Config, Error, ErrorCode, Home, Host, HostBuilder, Result, Tenant, TenantId, UserId,
};

use crate::options::Options;
use crate::output::note;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Setup {
    /// The config file [default: headstall.json in Headstall's home]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
    /// Whose sessions, plugins and secrets to use [default: local]
    #[arg(long, global = true, value_name = "NAME")]
    pub tenant: Option<TenantId>,
    /// Act for this end user of the tenant
    #[arg(long, global = true, value_name = "ID")]
    pub user: Option<UserId>,
}

impl Setup {
    pub fn tenant_id(&self) -> TenantId {
        self.tenant.clone().unwrap_or_else(TenantId::local)
    }

    pub fn load_config(&self) -> Result<Config> {
        self.config.as_ref().map_or_else(|| Config::load_from(&Home::from_env()?), Config::load)
    }

    pub fn builder(&self) -> Result<HostBuilder> {
        self.builder_with(self.load_config()?)
    }

    pub fn builder_with(&self, config: Config) -> Result<HostBuilder> {
        let helper = std::env::current_exe().unwrap_or("headstall".into());
        Ok(Host::builder(Home::from_env()?).config(config).helper(helper))
    }

    /// For the commands that must work even when the plugins cannot load with the config.
    pub async fn host(&self) -> Result<Host> {
        self.open(self.builder()?).await
    }

    pub async fn tenant(&self) -> Result<Tenant> {
        self.tenant_of(self.builder()?).await
    }

    /// The tenant, with the plugins of `--plugin`. A harness among them runs the turn, unless
    /// another is named. This also finds the session of `--continue`.
    pub async fn tenant_for(&self, options: &mut Options) -> Result<Tenant> {
        self.tenant_with(self.load_config()?, options).await
    }

    pub async fn tenant_with(&self, config: Config, options: &mut Options) -> Result<Tenant> {
        let builder =
            options.plugin.iter().fold(self.builder_with(config)?, HostBuilder::plugin_at);
        let tenant = self.tenant_of(builder).await?;
        if !options.plugin.is_empty() {
            for plugin in
                tenant.plugins().list().await?.into_iter().rev().take(options.plugin.len())
            {
                note(format_args!("trying {} {}, which asks for:", plugin.id, plugin.version));
                plugin.permissions.iter().for_each(|line| note(format_args!("  {line}")));
                options.runtime = options.runtime.take().or(plugin.is_harness.then_some(plugin.id));
            }
        }
        if options.continues {
            let latest = tenant.sessions().latest_for(&options.request("")).await?;
            let why = "this folder has had no session yet; leave out --continue to start one";
            options.session = Some(latest.ok_or_else(|| Error::new(ErrorCode::InvalidInput, why))?);
        }
        Ok(tenant)
    }

    /// Any name is a tenant, so a mistyped one would only seem to have nothing.
    async fn open(&self, builder: HostBuilder) -> Result<Host> {
        let (host, id) = (builder.open().await?, self.tenant_id());
        if !id.is_local()
            && host.tenants().get(&id).await.is_err_and(|why| *why.code() == ErrorCode::NotFound)
            && host.tenant(id.clone()).sessions().list().await?.is_empty()
        {
            note(format_args!(
                "note: `{id}` has no sessions, and `headstall tenant list` lacks it"
            ));
        }
        Ok(host)
    }

    async fn tenant_of(&self, builder: HostBuilder) -> Result<Tenant> {
        let tenant = self.open(builder).await?.tenant(self.tenant_id());
        let tenant = self.user.iter().cloned().fold(tenant, Tenant::for_user);
        tenant
            .warnings()
            .await?
            .iter()
            .for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(tenant)
    }
}
