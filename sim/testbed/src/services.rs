//! Stock servers and clients, taken through a partition, a reset, a crash and then chaos.

use anyhow::{Context, Result, bail, ensure};
use axum::routing::{get, post};
use rerace::{FaultKind, Node, Scenario, Sim, Task, ms, secs};
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Server};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new("service/http", serve_through_faults::<Http>)
            .about("axum and reqwest through each kind of fault"),
        Scenario::new("service/grpc", serve_through_faults::<Grpc>).about("tonic through each kind of fault"),
    ]
}

/// A client of the node `server`, and what that node runs.
trait Service: Clone + Send + 'static {
    fn serve() -> impl Future<Output = Result<()>> + 'static;
    fn client() -> Result<Self>;
    /// Makes a request, and panics if the answer is wrong.
    fn ask(self) -> impl Future<Output = Result<()>> + Send;
    /// Makes a request that the server never finishes.
    fn wait_for_news(self) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone)]
struct Http(reqwest::Client);

impl Service for Http {
    async fn serve() -> Result<()> {
        let routes = axum::Router::new()
            .route("/shout", post(async |text: String| text.to_uppercase()))
            .route("/news", get(std::future::pending::<()>));
        Ok(axum::serve(tokio::net::TcpListener::bind("0.0.0.0:8080").await?, routes).await?)
    }

    fn client() -> Result<Http> {
        Ok(Http(reqwest::Client::builder().no_proxy().build()?))
    }

    async fn ask(self) -> Result<()> {
        let text = format!("request {} ", uuid::Uuid::new_v4()).repeat(200);
        let response = self.0.post("http://server:8080/shout").body(text.clone()).send().await?;
        assert_eq!(response.text().await?, text.to_uppercase());
        Ok(())
    }

    async fn wait_for_news(self) -> Result<()> {
        Ok(self.0.get("http://server:8080/news").send().await.map(drop)?)
    }
}

#[derive(Clone)]
struct Grpc(HealthClient<Channel>);

impl Service for Grpc {
    async fn serve() -> Result<()> {
        let (_reporter, health) = tonic_health::server::health_reporter();
        Ok(Server::builder().add_service(health).serve("[::]:50051".parse()?).await?)
    }

    fn client() -> Result<Grpc> {
        Ok(Grpc(HealthClient::new(Channel::from_static("http://server.test:50051").connect_lazy())))
    }

    async fn ask(mut self) -> Result<()> {
        assert_eq!(self.0.check(HealthCheckRequest::default()).await?.get_ref().status(), ServingStatus::Serving);
        Ok(())
    }

    async fn wait_for_news(mut self) -> Result<()> {
        let mut statuses = self.0.watch(HealthCheckRequest::default()).await?.into_inner();
        while statuses.message().await?.is_some() {}
        Ok(())
    }
}

/// Starts a request, and demands that it is still waiting a while later.
async fn stuck(node: &Node, request: impl Future<Output = Result<()>> + Send + 'static) -> Result<Task<Result<()>>> {
    let mut task = node.spawn(request);
    match timeout(secs(3), &mut task).await {
        Ok(result) => bail!("the request ended early with {result:?}"),
        Err(_) => Ok(task),
    }
}

async fn serve_through_faults<S: Service>(sim: Sim) -> Result<()> {
    let (server, client) = (sim.node("server").multi_thread(2).start(S::serve), sim.node("client"));
    let service = client.run(async { S::client() }).await?;
    let ask = async || {
        // Long enough for a new server to listen, and for the client to hear of a reset.
        sleep(ms(100)).await;
        client.run(service.clone().ask()).await
    };
    ask().await.context("at first")?;

    let cut = match sim.pick("partition", &["both ways", "requests", "answers"]) {
        0 => sim.partition([&client], [&server]),
        1 => sim.partition_one_way([&client], [&server]),
        _ => sim.partition_one_way([&server], [&client]),
    };
    let stalled = stuck(&client, service.clone().ask()).await?;
    cut.heal();
    stalled.await?.context("across the partition")?;

    let waiting = stuck(&client, service.clone().wait_for_news()).await?;
    sim.reset_connections(&client, &server);
    ensure!(waiting.await?.is_err(), "a request outlived a reset");
    ask().await.context("after the reset")?;

    let waiting = stuck(&client, service.clone().wait_for_news()).await?;
    let crash = server.crash();
    ensure!(waiting.await?.is_err(), "a request outlived its server");
    let refusal = ask().await.err().context("a crashed server answered")?;
    ensure!(format!("{refusal:#}").contains("Connection refused"), "{refusal:#}");
    crash.heal();
    ask().await.context("after the restart")?;

    // The client's connections live on its runtime, so only the server crashes.
    let chaos = sim.chaos([&server]).every(ms(300)).lasting(ms(10)..secs(1)).start();
    let links = [FaultKind::Partition, FaultKind::Latency, FaultKind::Reset];
    let weather = sim.chaos([&server, &client]).only(links).every(ms(300)).lasting(ms(10)..secs(1)).start();
    for _ in 0..6 {
        let answered = timeout(ms(600), ask()).await.is_ok_and(|result| result.is_ok());
        rerace::sometimes!("a request fails in chaos", !answered);
    }
    drop((chaos, weather));
    // Time for whatever was slowed to arrive.
    sleep(secs(10)).await;
    ask().await.context("after the chaos")
}
