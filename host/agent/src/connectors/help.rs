//! `/help` in a chat: the commands that the sender may use, as they are typed there.

use super::Bot;
use super::inbound::Admitted;
use crate::KnownCommand;
use crate::commands::ParsedCommand;
use crate::services::Services;

const APPROVALS: [(&str, &str, &str); 2] =
    [("/approve", "ID", "allow a call"), ("/deny", "ID [REASON]", "refuse a call")];

impl Bot {
    pub(super) fn help(&self, services: &Services, from: &Admitted) -> String {
        let (Admitted { speaker, is_owner, .. }, all) = (from, KnownCommand::all(services));
        let is_open = |name| ParsedCommand::is_open_to_all(services, name, speaker.chat.is_direct);
        let usable = all.iter().filter(|one| *is_owner || is_open(&one.name));
        let may_approve = self.policy.may_approve(&self.id.channel, &speaker.id, *is_owner);
        let prefix = self.connector().command_prefix.unwrap_or('/');
        let lines = usable
            .map(|one| (&*one.name, &*one.arguments, &*one.purpose))
            .chain(APPROVALS.into_iter().filter(|_| may_approve))
            .map(|(name, arguments, purpose)| {
                let usage = format!("{prefix}{} {arguments}", &name[1..]);
                format!("- `{}` {purpose}\n", usage.trim_end())
            });
        lines.collect()
    }
}
