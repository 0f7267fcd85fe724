//! Reading the usage ledger and the audit log.

use futures_util::{Stream, TryStreamExt, stream};
use headstall_store::{Audited, Charge, Grouping, Span, Storage, Total};
use headstall_types::{Error, Result, TenantId, UserId, text};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

/// The usage ledger and the audit log, of one tenant or of all.
#[derive(Clone)]
pub struct Records {
    pub(crate) storage: Storage,
    pub(crate) tenant: Option<TenantId>,
    pub(crate) user: Option<Option<UserId>>,
    /// Older rows belong to an erased tenant of the same name.
    pub(crate) since: Timestamp,
}

/// A time range. The default is unbounded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    from: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl Period {
    /// Each end is a day in UTC, which is included, or a time such as `2026-01-31T12:00:00Z`. A
    /// time in `to` is the first that is left out.
    pub fn parse(from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let instant = |text: &str, is_end: bool| {
            let day = || {
                let day = Date::strptime("%F", text.trim())?;
                let day = if is_end { day.tomorrow()? } else { day };
                Offset::UTC.to_timestamp(day.into())
            };
            text.trim().parse().or_else(|_: jiff::Error| day()).map_err(|_: jiff::Error| {
                let text = text::clip(text, 100);
                Error::invalid_input(format!(
                    "`{text}` is no date; write 2026-01-31, or 2026-01-31T12:00:00Z"
                ))
            })
        };
        let period = Self {
            from: from.map(|text| instant(text, false)).transpose()?,
            until: to.map(|text| instant(text, true)).transpose()?,
        };
        match period.from.zip(period.until) {
            Some((from, until)) if from >= until => {
                Err(Error::invalid_input("`from` must be before `to`; swap them"))
            }
            _ => Ok(period),
        }
    }
}

impl Records {
    /// The same, where the ledger has only this end user's rows.
    #[must_use]
    pub fn of_user(self, user: UserId) -> Self {
        Self { user: Some(Some(user)), ..self }
    }

    /// The usage totals by tenant, model and payer.
    pub async fn totals(&self, period: Period) -> Result<Vec<Total>> {
        self.totals_by(period, Grouping::default()).await
    }

    /// The same, split further.
    pub async fn totals_by(&self, period: Period, grouping: Grouping) -> Result<Vec<Total>> {
        self.storage.totals(&self.span(period), None, grouping).await
    }

    /// Each model request, the oldest first.
    pub fn charges(&self, period: Period) -> impl Stream<Item = Result<Charge>> + Send + use<> {
        self.charges_after(period, None)
    }

    /// The audit log, the oldest first.
    pub fn audited(&self, period: Period) -> impl Stream<Item = Result<Audited>> + Send + use<> {
        self.audited_after(period, None, false)
    }

    fn span(&self, Period { from, until }: Period) -> Span {
        let (from, until) =
            (from.map_or(self.since, |from| from.max(self.since)), until.unwrap_or(Timestamp::MAX));
        Span { tenant: self.tenant.clone(), user: self.user.clone(), from, until }
    }
}

#[doc(hidden)]
impl Records {
    pub fn charges_after(
        &self,
        period: Period,
        start: Option<Place>,
    ) -> impl Stream<Item = Result<Charge>> + Send + use<> {
        let (storage, span) = (self.storage.clone(), self.span(period));
        let page = move |after| {
            let (storage, span) = (storage.clone(), span.clone());
            async move { storage.charges(&span, after).await }
        };
        pages(start, page, |charge: &Charge| (charge.at, charge.id.clone()))
    }

    pub fn audited_after(
        &self,
        period: Period,
        start: Option<Place>,
        is_newest_first: bool,
    ) -> impl Stream<Item = Result<Audited>> + Send + use<> {
        let (storage, span) = (self.storage.clone(), Span { user: None, ..self.span(period) });
        let page = move |after| {
            let (storage, span) = (storage.clone(), span.clone());
            async move {
                match is_newest_first {
                    true => storage.audited_backwards(&span, after).await,
                    false => storage.audited(&span, after).await,
                }
            }
        };
        pages(start, page, |entry: &Audited| (entry.at, entry.id.clone()))
    }
}

type Place = (Timestamp, String);

fn pages<T: Send, F: Future<Output = Result<Vec<T>>> + Send>(
    start: Option<Place>,
    page: impl Fn(Option<Place>) -> F + Send,
    place_of: fn(&T) -> Place,
) -> impl Stream<Item = Result<T>> + Send {
    let next = move |after| {
        let rows = page(after);
        async move {
            let rows = rows.await?;
            Ok::<_, Error>(
                rows.last()
                    .map(place_of)
                    .map(|last| (stream::iter(rows.into_iter().map(Ok)), Some(last))),
            )
        }
    };
    stream::try_unfold(start, next).try_flatten()
}
