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

const MIN_PART: u64 = 8 << 20;
/// The least that any store allows.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 8;

/// An empty file has none, since not every store takes an empty part.
type Upload = Option<Arc<tokio::sync::Mutex<Box<dyn MultipartUpload>>>>;

/// Files on their way into a store.
pub struct Uploads {
    store: &'static Store,
    begun: Arc<Mutex<Vec<(String, Upload)>>>,
}

impl Uploads {
    /// None yet.
    pub fn new(store: &'static Store) -> Self {
        Self { store, begun: Arc::default() }
    }

    /// Sends each local file, to become the key beside it.
    pub fn send(&self, files: Vec<(PathBuf, String)>) -> Pending<Vec<()>> {
        let (store, begun, room) =
            (self.store, Arc::clone(&self.begun), Arc::new(Semaphore::new(PARTS_AT_ONCE)));
        store.each(
            files,
            |(_, key)| key.clone(),
            move |(file, key)| {
                let (begun, room) = (Arc::clone(&begun), Arc::clone(&room));
                async move {
                    let (bucket, path) = store.client.locate(&key)?;
                    let is_empty = tokio::fs::metadata(&file).await.is_ok_and(|metadata| metadata.len() == 0);
                    if is_empty {
                        lock(&begun).push((key, None));
                        return Ok(());
                    }
                    let upload = Arc::new(tokio::sync::Mutex::new(bucket.put_multipart(&path).await?));
                    lock(&begun).push((key, Some(Arc::clone(&upload))));
                    send_parts(&file, &mut **upload.lock().await, &room).await
                }
            },
        )
    }

    /// Makes them visible.
    pub fn complete(&self) -> Pending<Vec<()>> {
        let store = self.store;
        store.each(
            lock(&self.begun).clone(),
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

    /// Frees the parts of those that are not complete, as far as the store lets it.
    pub fn abort(&self) -> Pending<Vec<()>> {
        self.store.each(
            lock(&self.begun).clone(),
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
    room: &Semaphore,
) -> object_store::Result<()> {
    let unreadable =
        |error: std::io::Error| object_store::Error::Generic { store: "file", source: error.into() };
    let mut file = tokio::fs::File::open(file).await.map_err(unreadable)?;
    let mut left = file.metadata().await.map_err(unreadable)?.len();
    let (part_len, mut sending) = (MIN_PART.max(left.div_ceil(MAX_PARTS)), FuturesUnordered::new());
    loop {
        // With parts of its own under way, a file waits for those, which only it drives.
        let permit = match room.try_acquire() {
            Ok(permit) => Ok(permit),
            Err(_) if sending.is_empty() => room.acquire().await,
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
