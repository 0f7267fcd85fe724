//! The feed of changes. A write names its topics, which wakes the watchers of just those topics, in
//! every process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::timeout;

/// Catches a change that nobody announced, such as one made by hand.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);
/// How long a watcher waits before it retries a failed read.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A hash of a topic's name. It can be stored, since it tells nothing about a tenant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TopicId(pub i64);

#[derive(Default)]
pub struct Feed {
    topics: Mutex<HashMap<TopicId, watch::Sender<()>>>,
    /// Signals that a process has died, since that process cannot announce what its death frees.
    deaths: watch::Sender<()>,
}

/// Sees every change after its creation, so create it before the first read of the database.
pub struct Watch {
    feed: Arc<Feed>,
    topic: TopicId,
    changes: watch::Receiver<()>,
    deaths: Option<watch::Receiver<()>>,
}

impl TopicId {
    pub fn of(name: &str) -> Self {
        let digest = Sha256::digest(name);
        Self(i64::from_le_bytes(std::array::from_fn(|index| digest[index])))
    }
}

impl Feed {
    pub fn watch(self: &Arc<Self>, name: &str) -> Watch {
        let topic = TopicId::of(name);
        let changes = self.topics.lock().entry(topic).or_default().subscribe();
        Watch { feed: self.clone(), topic, changes, deaths: None }
    }

    pub fn wake(&self, topic: TopicId) {
        self.topics.lock().get(&topic).map(|watchers| watchers.send(()));
    }

    /// Wakes every watcher, for when changes may have been missed.
    pub fn wake_all(&self) {
        self.topics.lock().values().for_each(|watchers| watchers.send_replace(()));
    }

    pub fn announce_death(&self) {
        self.deaths.send_replace(());
    }

    pub fn is_watched(&self) -> bool {
        !self.topics.lock().is_empty()
    }

    pub fn has_watchers(&self, name: &str) -> bool {
        self.topics.lock().contains_key(&TopicId::of(name))
    }

    pub fn awaits_deaths(&self) -> bool {
        !self.deaths.is_closed()
    }
}

impl Watch {
    /// Also wakes on the death of a process that `is_running` has since found alive.
    pub(crate) fn and_deaths(mut self) -> Self {
        self.deaths = Some(self.feed.deaths.subscribe());
        self
    }

    /// Returns when something may have been written.
    pub async fn changed(&mut self) {
        self.changed_within(LONGEST_WAIT).await;
    }

    /// Returns when something may have been written, or after `wait` at the latest.
    pub async fn changed_within(&mut self, wait: Duration) {
        let _ = timeout(wait, self.next()).await;
    }

    /// Like [`Self::changed`], but returns soon if `look`, the caller's last read, has failed.
    pub async fn changed_since<T, E>(&mut self, look: &Result<T, E>) {
        self.changed_within(if look.is_ok() { LONGEST_WAIT } else { RETRY_PAUSE }).await;
    }

    pub(crate) async fn next(&mut self) {
        let death = OptionFuture::from(self.deaths.as_mut().map(watch::Receiver::changed));
        tokio::select! {
            _ = self.changes.changed() => {}
            Some(_) = death => {}
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut topics = self.feed.topics.lock();
        // Drop the receiver under the lock. Otherwise the last two watchers could each see the
        // other, and neither would remove the topic.
        self.changes = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use headstall_config::Home;
    use headstall_types::TenantId;
    use headstall_types::ids::SessionKey;

    use super::*;
    use crate::Storage;

    /// Each `Storage` stands for a separate process.
    fn on_one_file<const N: usize>(folder: &tempfile::TempDir) -> [Storage; N] {
        let home = Home::open(folder.path().join("home")).unwrap();
        [(); N].map(|()| Storage::open(&home, None).unwrap())
    }

    fn key(session: &str) -> SessionKey {
        SessionKey { tenant: TenantId::local(), user: None, session: session.parse().unwrap() }
    }

    /// The deadline only ends a test that would hang.
    async fn woken(watch: &mut Watch) {
        timeout(Duration::from_secs(50), watch.next()).await.unwrap();
    }

    #[tokio::test]
    async fn another_processes_write_wakes_only_those_who_watch_its_topic() {
        let folder = tempfile::tempdir().unwrap();
        let [writer, reader] = on_one_file(&folder);
        let [mut first, mut other, mut last] = ["a", "b", "c"].map(|id| reader.watch(&key(id)));
        for (session, watch) in [("a", &mut first), ("c", &mut last)] {
            drop(writer.try_lease(&key(session)).await.unwrap());
            woken(watch).await;
        }
        assert_eq!(other.next().now_or_never(), None);
    }

    #[tokio::test]
    async fn the_death_of_a_holder_wakes_those_who_wait_and_no_follower() {
        let folder = tempfile::tempdir().unwrap();
        let [holder, waiter] = on_one_file(&folder);
        let (mut waiting, mut following) =
            (waiter.watch(&key("a")), waiter.watch_events(&key("a")));
        let insert = "INSERT INTO leases (tenant, session, holder) VALUES ('local', 'a', ?1)";
        holder.run(crate::sql::sql!(insert, holder.database.process())).await.unwrap();
        assert!(waiter.try_lease(&key("a")).await.unwrap().is_none());
        drop(holder);
        woken(&mut waiting).await;
        assert_eq!(following.next().now_or_never(), None);
        assert!(waiter.try_lease(&key("a")).await.unwrap().is_some());
    }
}
