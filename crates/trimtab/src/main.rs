#[cfg(feature = "dev")]
use trimtab::dev;

#[derive(clap::Parser)]
#[command(name = "trimtab", version)]
enum Command {
    #[cfg(feature = "dev")]
    Dev(dev::Args),
}

#[tokio::main]
async fn main() -> anyhow::Result<std::process::ExitCode> {
    match clap::Parser::parse() {
        #[cfg(feature = "dev")]
        Command::Dev(args) => dev::run(args).await,
    }
}
