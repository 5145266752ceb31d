//! A client of the secure port.

use std::path::Path;

use rustls::pki_types::{CertificateDer, pem::PemObject};
use trimtab_testenv::Port;

use crate::support::*;

/// Makes a new connection for each request.
pub struct Caller {
    config: kube::Config,
    headers: Vec<(&'static str, String)>,
}

impl Caller {
    pub fn anonymous(port: &Port) -> Self {
        let mut config = kube::Config::new(
            format!("https://127.0.0.1:{port}")
                .parse()
                .expect("it is a URL"),
        );
        config.accept_invalid_certs = true;
        config.default_retry = false;
        config.proxy_url = None;
        Self {
            config,
            headers: Vec::new(),
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn token(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn user(mut self, t: &Test, name: &str, groups: &[&str]) -> Self {
        let config = t
            .plane()
            .kubeconfig_for(name, groups)
            .expect("a kubeconfig is written");
        let config =
            block_on(trimtab_runtime::Config::from_kubeconfig(config)).expect("it is readable");
        self.config.auth_info = kube::Config::from(config).auth_info;
        self
    }

    /// `stem` is the path of a pair of files without `.crt` and `.key`.
    pub fn certificate(mut self, stem: &Path) -> Self {
        let file = |ending| Some(stem.with_extension(ending).to_string_lossy().into());
        self.config.auth_info.client_certificate = file("crt");
        self.config.auth_info.client_key = file("key");
        self
    }

    pub fn trusting(mut self, authority: &Path, name: &str) -> Self {
        let roots = CertificateDer::pem_file_iter(authority)
            .expect("the file exists")
            .flatten();
        self.config.root_cert = Some(roots.map(|der| der.to_vec()).collect());
        self.config.accept_invalid_certs = false;
        self.config.tls_server_name = Some(name.into());
        self
    }

    pub fn get(&self, path: &str) -> Result<(u16, String), String> {
        let request = self
            .headers
            .iter()
            .fold(http::Request::get(path), |it, (name, value)| {
                it.header(*name, value)
            });
        let exchange = async {
            let request = request
                .body(Vec::new().into())
                .expect("the request is valid");
            let response = kube::Client::try_from(self.config.clone())?
                .send(request)
                .await?;
            let code = response.status().as_u16();
            Ok((
                code,
                String::from_utf8_lossy(&response.into_body().collect_bytes().await?).into(),
            ))
        };
        block_on(exchange).map_err(|error: kube::Error| format!("{error:?}"))
    }

    #[track_caller]
    pub fn wait(&self, path: &str, code: u16, text: &str) -> String {
        let mut body = String::new();
        poll(
            &format!("{path} gives {code} with {text:?}"),
            PATIENCE,
            &mut || {
                let answer = self.get(path)?;
                body = answer.1;
                if answer.0 == code && body.contains(text) {
                    Ok(())
                } else {
                    Err(format!("{} {body:.600}", answer.0))
                }
            },
        );
        body
    }
}
