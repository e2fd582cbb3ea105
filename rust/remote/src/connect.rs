//! Builds a client from settings.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{BackoffConfig, Certificate, ClientOptions, HeaderMap, ObjectStore, Result, RetryConfig};

use crate::transport::Connector;

const DEFAULT_RETRIES: usize = 8;

/// How to reach a bucket or a server.
pub struct Settings {
    /// `s3://bucket`, `gs://bucket`, `az://container`, or an HTTP scheme and host.
    pub root: String,
    /// Settings from the environment, under `object_store`'s names. Unknown names are ignored.
    pub environment: Vec<(String, String)>,
    /// Settings that override `environment`. An unknown name is an error.
    pub options: Vec<(String, String)>,
    /// Sent with each request.
    pub headers: Vec<(String, String)>,
    /// How many times a request is retried. With `None`, an outage of a server that has answered is waited out.
    pub retries: Option<usize>,
    /// Certificates in PEM form, which are trusted beside the system's.
    pub certificates: Vec<u8>,
    /// Strings that must not appear in any message.
    pub secrets: Vec<String>,
}

impl Settings {
    pub(crate) fn max_retries(&self) -> usize {
        self.retries.unwrap_or(DEFAULT_RETRIES)
    }
}

pub(crate) enum Client {
    Bucket(Arc<dyn ObjectStore>),
    /// Each URL gets its own store, so that the URL is sent unchanged. The stores share connections.
    Server(SharedConnections, RetryConfig),
}

#[derive(Clone, Debug)]
pub(crate) struct SharedConnections(HttpClient);

impl HttpConnector for SharedConnections {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient> {
        Ok(self.0.clone())
    }
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: settings.max_retries(), ..RetryConfig::default() };
        // A stalled transfer times out, but a long one does not.
        let options = ClientOptions::new()
            .with_timeout_disabled()
            .with_read_timeout(Duration::from_secs(60))
            .with_default_headers(header_map(&settings.headers)?);
        let certificates = Certificate::from_pem_bundle(&settings.certificates)?;
        let options = certificates.into_iter().fold(options, ClientOptions::with_root_certificate);
        let connector = Connector { outlasts_outages: settings.retries.is_none() };
        macro_rules! configured {
            ($builder:expr) => {{
                let mut builder = $builder;
                for (key, value) in &settings.environment {
                    if let Ok(key) = key.parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                for (key, value) in &settings.options {
                    builder = builder.with_config(key.parse()?, value);
                }
                builder
            }};
        }
        macro_rules! bucket {
            ($builder:ty) => {{
                let builder = <$builder>::new().with_url(&settings.root).with_client_options(options);
                Self::Bucket(Arc::new(
                    configured!(builder).with_retry(retry).with_http_connector(connector).build()?,
                ))
            }};
        }
        Ok(match settings.root.split(':').next() {
            Some("s3") => bucket!(AmazonS3Builder),
            Some("gs") => bucket!(GoogleCloudStorageBuilder),
            Some("az") => bucket!(MicrosoftAzureBuilder),
            _ => {
                let client = connector.connect(&configured!(options.with_allow_http(true)))?;
                Self::Server(SharedConnections(client), retry)
            }
        })
    }

    /// `key` is an object's name in a bucket, or a whole URL on a server.
    pub fn locate(&self, key: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        Ok(match self {
            Self::Bucket(bucket) => (Arc::clone(bucket), Path::parse(key)?),
            Self::Server(connections, retry) => {
                let builder = HttpBuilder::new().with_url(key).with_retry(retry.clone());
                (Arc::new(builder.with_http_connector(connections.clone()).build()?), Path::default())
            }
        })
    }
}

fn header_map(headers: &[(String, String)]) -> Result<HeaderMap> {
    let invalid =
        |name| object_store::Error::Generic { store: "HTTP", source: format!("bad header {name:?}").into() };
    headers
        .iter()
        .map(|(name, value)| name.parse().ok().zip(value.parse().ok()).ok_or_else(|| invalid(name)))
        .collect()
}
