//! Scheduled jobs, and their runs.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use headstall_agent::cron::{Author, CronJob, CronRun, JobInput};
use headstall_types::Scope;

use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Payload};
use crate::failure::Handled;
use crate::paging::Page;

pub fn add(api: &mut Api) {
    let rule = Rule::PerUser(Scope::Cron);
    api.add(rule, "GET /v1/cron", list, "Lists the scheduled jobs")
        .query::<Page>()
        .gives::<Vec<CronJob>>();
    api.add(rule, "POST /v1/cron", create, "Adds a job").takes::<JobInput>().gives::<CronJob>();
    api.add(rule, "GET /v1/cron/{id}", show, "Gives a job").gives::<CronJob>();
    api.add(rule, "PATCH /v1/cron/{id}", change, "Changes a job, or switches it on or off")
        .takes::<JobInput>()
        .gives::<CronJob>();
    api.add(rule, "DELETE /v1/cron/{id}", remove, "Removes a job").gives_nothing();
    api.add(rule, "POST /v1/cron/{id}/run", run, "Runs a job once, as soon as possible")
        .gives::<CronJob>();
    api.add(rule, "GET /v1/cron/{id}/runs", runs, "Lists its last 100 runs, the latest first")
        .query::<Page>()
        .gives::<Vec<CronRun>>();
}

fn author(Caller { credential, .. }: &Caller) -> Author {
    if credential.is_end_users {
        Author::EndUser(credential.grant.agents.clone())
    } else {
        Author::Tenant
    }
}

async fn list(caller: Caller, page: Page) -> Handled<Response> {
    let after = page.after.as_deref().unwrap_or_default();
    let found = caller.tenant.cron().list(caller.sees_all_users(), after, page.size() + 1).await?;
    Ok(page.respond(found, |last| last.id.clone()))
}

async fn create(
    caller: Caller,
    Payload(input): Payload<JobInput>,
) -> Handled<(StatusCode, Json<CronJob>)> {
    Ok((StatusCode::CREATED, Json(caller.tenant.cron().add(input, &author(&caller)).await?)))
}

async fn show(caller: Caller, Id(id): Id<String>) -> Handled<Json<CronJob>> {
    Ok(Json(caller.tenant.cron().get(&id).await?))
}

async fn change(
    caller: Caller,
    Id(id): Id<String>,
    Payload(input): Payload<JobInput>,
) -> Handled<Json<CronJob>> {
    Ok(Json(caller.tenant.cron().update(&id, input, &author(&caller)).await?))
}

async fn remove(caller: Caller, Id(id): Id<String>) -> Handled<StatusCode> {
    caller.tenant.cron().remove(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn run(caller: Caller, Id(id): Id<String>) -> Handled<(StatusCode, Json<CronJob>)> {
    Ok((StatusCode::ACCEPTED, Json(caller.tenant.cron().run_soon(&id).await?)))
}

async fn runs(caller: Caller, Id(id): Id<String>, page: Page) -> Handled<Response> {
    let place = |run: &CronRun| format!("{:020}", i64::MAX - run.started.as_microsecond());
    Ok(page.of_all(caller.tenant.cron().runs(&id).await?, place))
}
