//! One bucket or server, and the small requests to it.

use std::io;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use rapidrec_core::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::connect::{Client, Settings};
use crate::runtime::{Pending, runtime};

const MAX_CONCURRENT_REQUESTS: usize = 32;
const MAX_TRANSFERS: usize = 128;
const MAX_MESSAGE_CHARS: usize = 700;

/// One version of an object.
#[derive(Clone)]
pub struct Listed {
    /// The object's name in a bucket, or its whole URL on a server.
    pub key: String,
    /// The size in bytes.
    pub size: u64,
    /// The ETag, or the modification time if there is no ETag.
    pub version: String,
    /// Whether the server supports range requests for the object.
    pub has_ranges: bool,
}

pub(crate) fn version_of(meta: &ObjectMeta) -> String {
    // Listings and responses quote the same tag differently.
    let tag = meta.e_tag.as_deref().map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
    tag.map_or_else(|| meta.last_modified.timestamp().to_string(), str::to_owned)
}

impl Listed {
    fn new(key: String, meta: &ObjectMeta) -> Self {
        Self { key, size: meta.size, version: version_of(meta), has_ranges: true }
    }
}

/// A client for one process.
pub struct Store {
    pub(crate) client: Client,
    pub(crate) runtime: &'static Runtime,
    pub(crate) transfers: Semaphore,
    pub(crate) settings: Settings,
}

impl Store {
    /// Builds the client without making a request. A store is never freed, because a forked child must not
    /// close the connections that it inherits. Callers should therefore reuse it.
    pub fn connect(settings: Settings) -> Result<&'static Self> {
        let runtime = runtime()?;
        let client = Client::new(&settings).map_err(|error| {
            Error::usage(format!("{}: {}. Check storage_options.", settings.root, redact(&error, &settings)))
        })?;
        Ok(Box::leak(Box::new(Self { client, runtime, transfers: Semaphore::new(MAX_TRANSFERS), settings })))
    }

    /// Lists the objects in a folder. With `recursive`, it includes those in sub-folders.
    pub fn list(&'static self, folder: String, recursive: bool) -> Pending<Vec<Listed>> {
        Pending::spawn(self.runtime, async move {
            let listing = async {
                let (store, path) = self.client.locate(&folder)?;
                if recursive {
                    store.list(Some(&path)).try_collect().await
                } else {
                    Ok(store.list_with_delimiter(Some(&path)).await?.objects)
                }
            };
            let objects: Vec<ObjectMeta> = listing.await.map_err(|error| self.failure(&folder, &error))?;
            Ok(objects.iter().map(|meta| Listed::new(meta.location.to_string(), meta)).collect())
        })
    }

    /// The current version of each object, or `None` if it does not exist.
    pub fn find(&'static self, keys: Vec<String>) -> Pending<Vec<Option<Listed>>> {
        self.each(keys, String::clone, move |key| async move {
            match self.describe(key).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                outcome => outcome.map(Some),
            }
        })
    }

    async fn describe(&self, key: String) -> object_store::Result<Listed> {
        let (store, path) = self.client.locate(&key)?;
        if let Client::Bucket(_) = self.client {
            return Ok(Listed::new(key, &store.head(&path).await?));
        }
        // A signed URL allows only GET. An empty file has no first byte, so it gives status 416.
        match store.get_opts(&path, GetOptions { range: Some((0..1).into()), ..GetOptions::default() }).await
        {
            Ok(response) => Ok(Listed::new(key, &response.meta)),
            Err(error)
                if matches!(error, object_store::Error::NotSupported { .. })
                    || error.to_string().contains("status code: 416") =>
            {
                Ok(Listed { has_ranges: false, ..Listed::new(key, &store.get(&path).await?.meta) })
            }
            Err(error) => Err(error),
        }
    }

    /// The content of some small objects.
    pub fn read(&'static self, keys: Vec<String>) -> Pending<Vec<Vec<u8>>> {
        self.each(keys, String::clone, move |key| async move {
            let (store, path) = self.client.locate(&key)?;
            Ok(store.get(&path).await?.bytes().await?.into())
        })
    }

    /// Stores a small object.
    pub fn write(&'static self, key: String, content: Vec<u8>) -> Pending<Vec<()>> {
        self.each(
            vec![(key, content)],
            |(key, _)| key.clone(),
            move |(key, content)| async move {
                let (store, path) = self.client.locate(&key)?;
                store.put(&path, content.into()).await.map(drop)
            },
        )
    }

    /// Copies objects within the store. Each pair is a source key and a destination key.
    pub fn copy(&'static self, pairs: Vec<(String, String)>) -> Pending<Vec<()>> {
        self.each(
            pairs,
            |(_, to)| to.clone(),
            move |(from, to)| async move {
                let (store, from) = self.client.locate(&from)?;
                store.copy(&from, &self.client.locate(&to)?.1).await
            },
        )
    }

    /// Deletes the objects. Missing objects are ignored.
    pub fn delete(&'static self, keys: Vec<String>) -> Pending<Vec<()>> {
        self.each(keys, String::clone, move |key| async move {
            let (store, path) = self.client.locate(&key)?;
            match store.delete(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome,
            }
        })
    }

    /// Makes a request for each item, several at once, and stops at the first that fails.
    pub(crate) fn each<I: Send + 'static, T: Send + 'static, F>(
        &'static self,
        items: Vec<I>,
        key_of: fn(&I) -> String,
        request: impl Fn(I) -> F + Send + 'static,
    ) -> Pending<Vec<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let requests = stream::iter(items).map(move |item| {
            let (key, response) = (key_of(&item), request(item));
            async move { response.await.map_err(|error| self.failure(&key, &error)) }
        });
        Pending::spawn(self.runtime, requests.buffered(MAX_CONCURRENT_REQUESTS).try_collect())
    }

    pub(crate) fn failure(&self, key: &str, error: &object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let text = redact(error, &self.settings);
        let is_refusal = ["status code: 401", "status code: 403"].iter().any(|status| text.contains(status));
        let (kind, advice) = match error {
            NotFound { .. } => (io::ErrorKind::NotFound, "Check the name."),
            _ if is_refusal || matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) => {
                (io::ErrorKind::PermissionDenied, "Check the credentials.")
            }
            _ => (
                io::ErrorKind::Other,
                "Check the address, the credentials and the network, or raise `retries`.",
            ),
        };
        let url = match self.client {
            Client::Bucket(_) => format!("{}/{key}", self.settings.root),
            Client::Server(..) => key.split('?').next().unwrap_or_default().to_owned(),
        };
        Error::new(ErrorKind::Io(kind.into()), format!("{text}. {advice}")).in_file(url.as_ref())
    }
}

/// The text of an error and its causes, without secrets and without URL queries, which may hold a signature.
fn redact(error: &object_store::Error, settings: &Settings) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(std::error::Error::source(error), |cause| cause.source()) {
        if !text.contains(&cause.to_string()) {
            text = format!("{text}: {cause}");
        }
    }
    for secret in settings.secrets.iter().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "***");
    }
    // A server's answer may quote the request, with its signature.
    let code =
        text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
    let end = text.split_once("status code: ").map_or(text.len(), |(before, status)| {
        before.len() + "status code: ".len() + status.find(':').unwrap_or(status.len())
    });
    let words = text[..end].split_whitespace().chain(code.split_whitespace());
    let words =
        words.map(|word| if word.contains("://") { word.split('?').next().unwrap_or(word) } else { word });
    words.collect::<Vec<_>>().join(" ").chars().take(MAX_MESSAGE_CHARS).collect()
}
