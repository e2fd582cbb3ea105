//! Sends every request, and waits out outages.
//!
//! `object_store` spends its retries within seconds and ignores `Retry-After`. This layer is beneath it, so it
//! also covers uploads and requests for credentials.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// A request is sent again as it was signed. A token has at least five minutes left when it is used, so
/// waiting much longer would end in a refusal.
const MAX_OUTAGE: Duration = Duration::from_secs(330);
const OUTAGE_BEFORE_WARNING: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Where retries are counted, `Retry-After` lengthens each by at most this.
const MAX_COUNTED_PAUSE: Duration = Duration::from_secs(60);

static WARNING: Mutex<Option<String>> = Mutex::new(None);

/// The warning about an outage that has not been shown yet.
pub fn take_warning() -> Option<String> {
    // A fork may have copied the lock while it was held.
    WARNING.try_lock().ok()?.take()
}

#[derive(Debug)]
pub(crate) struct Connector {
    /// False if the user has given a number of retries.
    pub outlasts_outages: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport {
            inner: ReqwestConnector::default().connect(options)?,
            outlasts_outages: self.outlasts_outages,
            has_answered: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    inner: HttpClient,
    outlasts_outages: bool,
    /// Until then, a failure more likely means a wrong address than an outage.
    has_answered: AtomicBool,
    has_warned: AtomicBool,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (start, mut backoff) = (Instant::now(), FIRST_PAUSE);
        loop {
            let outcome = self.inner.execute(request.clone()).await;
            if !is_temporary(&request, &outcome) {
                if outcome.is_ok() {
                    self.has_answered.store(true, Relaxed);
                    self.has_warned.store(false, Relaxed);
                }
                return outcome.map(with_content_length);
            }
            let asked = outcome.as_ref().ok().and_then(retry_after).unwrap_or_default();
            if !(self.outlasts_outages && self.has_answered.load(Relaxed)) {
                tokio::time::sleep(asked.min(MAX_COUNTED_PAUSE)).await;
                return outcome;
            }
            let Some(left) = MAX_OUTAGE.checked_sub(start.elapsed()) else { return outcome };
            drop(outcome);
            // The jitter keeps the ranks of a job from all returning at once.
            let pause =
                backoff.mul_f64(0.5 + (RandomState::new().hash_one(()) % 512) as f64 / 1024.0).max(asked);
            if start.elapsed() + pause.min(left) > OUTAGE_BEFORE_WARNING {
                self.warn(&request);
            }
            tokio::time::sleep(pause.min(left)).await;
            backoff = (2 * backoff).min(MAX_PAUSE);
        }
    }
}

impl Transport {
    fn warn(&self, request: &HttpRequest) {
        if !self.has_warned.swap(true, Relaxed)
            && let Ok(mut warning) = WARNING.try_lock()
        {
            *warning = Some(format!(
                "{} is failing or busy. rapidrec keeps trying for over five minutes. To fail sooner, set `retries` in \
                 storage_options.",
                request.uri().host().unwrap_or("the server")
            ));
        }
    }
}

fn is_temporary(request: &HttpRequest, outcome: &Result<HttpResponse, HttpError>) -> bool {
    match outcome {
        Ok(response) => matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504),
        Err(error) => match error.kind() {
            HttpErrorKind::Connect | HttpErrorKind::Request => true,
            // The server may have acted on the request.
            HttpErrorKind::Timeout | HttpErrorKind::Interrupted => request.method().is_idempotent(),
            _ => false,
        },
    }
}

/// The header holds seconds or a date.
fn retry_after(response: &HttpResponse) -> Option<Duration> {
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now()).to_std().ok()
    })
}

/// A proxy may send a range in chunks. `object_store` needs the length, which `Content-Range` also gives.
fn with_content_length(mut response: HttpResponse) -> HttpResponse {
    let range_len = || {
        let range = response.headers().get("content-range")?.to_str().ok()?.strip_prefix("bytes ")?;
        let (first, last) = range.split_once('/')?.0.split_once('-')?;
        last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    if let Some(len) = range_len() {
        response.headers_mut().entry("content-length").or_insert(len.into());
    }
    response
}
