//! Has a PDF or a web page read in the sandbox.

use headstall_config::{Candidate, MediaTask, PAGE_READER, PDF_READER};
use headstall_sandbox::contract::exports::media::{Document, Finished, Output, Pages, Task};
use headstall_types::Result;
use tokio::sync::Semaphore;

use super::{Media, Provider, Step, wrong_output};

/// Reading takes a core for as long as a document makes it, and one of the slots that hooks need too.
static READERS: Semaphore = Semaphore::const_new(8);

/// Readers accept up to 1,024 other bytes before a PDF's header.
pub fn is_pdf(data: &[u8]) -> bool {
    data[..data.len().min(1_024)].windows(5).any(|start| start == b"%PDF-")
}

impl Media {
    /// This asks no service, so it is in no ledger.
    pub async fn read(&self, document: Document) -> Result<Pages> {
        let reader = if document.file.media_type.starts_with("application/pdf") {
            PDF_READER
        } else {
            PAGE_READER
        };
        let candidate = Candidate { provider: reader.into(), ..Candidate::default() };
        let provider =
            Provider::find(&self.services, self.account.clone(), &candidate, MediaTask::Document)?;
        // A tenant reads one at a time, so that it cannot take every reader.
        let _own = match &self.account {
            Some(account) => Some(account.documents.lock().await),
            None => None,
        };
        let _reader = READERS.acquire().await;
        match provider.start(Task::Document(document)).await? {
            Step::Finished(Finished { output: Output::Pages(pages), .. }) => Ok(pages),
            _ => Err(wrong_output()),
        }
    }
}
