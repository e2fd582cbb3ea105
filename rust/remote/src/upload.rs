//! Multipart uploads, which stay invisible until they are completed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{MultipartUpload, ObjectStoreExt};
use rapidrec_core::pipeline::lock;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;

use crate::runtime::Pending;
use crate::store::Store;

const MIN_PART_LEN: u64 = 8 << 20;
/// The lowest limit on the number of parts among the supported stores.
const MAX_PARTS: u64 = 10_000;
const MAX_CONCURRENT_PARTS: usize = 8;

/// `None` for an empty file, because some stores reject an empty part.
type Upload = Option<Arc<tokio::sync::Mutex<Box<dyn MultipartUpload>>>>;

/// The uploads of a set of files to one store.
pub struct Uploads {
    store: &'static Store,
    started: Arc<Mutex<Vec<(String, Upload)>>>,
}

impl Uploads {
    /// An empty set of uploads.
    pub fn new(store: &'static Store) -> Self {
        Self { store, started: Arc::default() }
    }

    /// Uploads each local file to the key that it is paired with.
    pub fn send(&self, files: Vec<(PathBuf, String)>) -> Pending<Vec<()>> {
        let (store, started, permits) =
            (self.store, Arc::clone(&self.started), Arc::new(Semaphore::new(MAX_CONCURRENT_PARTS)));
        store.each(
            files,
            |(_, key)| key.clone(),
            move |(file, key)| {
                let (started, permits) = (Arc::clone(&started), Arc::clone(&permits));
                async move {
                    let (bucket, path) = store.client.locate(&key)?;
                    let is_empty = tokio::fs::metadata(&file).await.is_ok_and(|metadata| metadata.len() == 0);
                    if is_empty {
                        lock(&started).push((key, None));
                        return Ok(());
                    }
                    let upload = Arc::new(tokio::sync::Mutex::new(bucket.put_multipart(&path).await?));
                    lock(&started).push((key, Some(Arc::clone(&upload))));
                    send_parts(&file, &mut **upload.lock().await, &permits).await
                }
            },
        )
    }

    /// Completes the uploads, which makes the objects visible.
    pub fn complete(&self) -> Pending<Vec<()>> {
        let store = self.store;
        store.each(
            lock(&self.started).clone(),
            |(key, _)| key.clone(),
            move |(key, upload)| async move {
                let (bucket, path) = store.client.locate(&key)?;
                match upload {
                    Some(upload) => upload.lock().await.complete().await.map(drop),
                    None => bucket.put(&path, Vec::new().into()).await.map(drop),
                }
            },
        )
    }

    /// Aborts the incomplete uploads, so that the store frees their parts. Failures of the store are ignored.
    pub fn abort(&self) -> Pending<Vec<()>> {
        self.store.each(
            lock(&self.started).clone(),
            |(key, _)| key.clone(),
            |(_, upload)| async move {
                if let Some(upload) = upload {
                    let _ = upload.lock().await.abort().await;
                }
                Ok(())
            },
        )
    }
}

async fn send_parts(
    file: &Path,
    upload: &mut dyn MultipartUpload,
    permits: &Semaphore,
) -> object_store::Result<()> {
    let unreadable =
        |error: std::io::Error| object_store::Error::Generic { store: "file", source: error.into() };
    let mut file = tokio::fs::File::open(file).await.map_err(unreadable)?;
    let mut left = file.metadata().await.map_err(unreadable)?.len();
    let (part_len, mut sending) = (MIN_PART_LEN.max(left.div_ceil(MAX_PARTS)), FuturesUnordered::new());
    loop {
        // If this file has parts in flight, wait for one of them and not for a permit. They hold permits, and
        // only this loop polls them.
        let permit = match permits.try_acquire() {
            Ok(permit) => Ok(permit),
            Err(_) if sending.is_empty() => permits.acquire().await,
            Err(_) => {
                sending.next().await.transpose()?;
                continue;
            }
        };
        let mut part = vec![0; part_len.min(left) as usize];
        file.read_exact(&mut part).await.map_err(unreadable)?;
        left -= part.len() as u64;
        let request = upload.put_part(part.into());
        sending.push(async move {
            let _permit = permit;
            request.await
        });
        if left == 0 {
            return sending.try_collect().await;
        }
    }
}
