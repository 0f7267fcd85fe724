//! Drives `sh`, which runs each prompt as a line.

use futures_util::future::{Either, select};
use headstall_sdk::Result;
use headstall_sdk::program::{self, Launch};

pub async fn perform(act: &str, line: &str) -> Result<String> {
    let child = program::attach(Launch::new("sh", &[])).await?;
    child.send(line)?;
    let echo = async {
        loop {
            let call = child.relayed().await;
            call.answer(&format!("{}!\n", call.input().trim()));
        }
    };
    let (Either::Left((said, _)) | Either::Right((said, _))) =
        select(Box::pin(child.receive()), Box::pin(echo)).await;
    if act != "drop" {
        child.keep();
    }
    assert_ne!(act, "trap");
    if act == "flood" {
        loop {
            child.send(&"#".repeat(1 << 16))?;
        }
    }
    Ok(format!("{} new={}", said?, child.info().is_new))
}
