//! A disk whose class forbids expansion grows through EC2, once, although a reply is lost.

use sandbox::{
    Claim, GI, StatefulSet,
    ec2::{Ec2, Mishap, disk_of},
};

use crate::stage::{Stage, check, heading};

pub async fn play(stage: &Stage) {
    heading("EBS: two gp2 disks on a class that forbids expansion");
    println!("EC2 is a stand-in on loopback, and a second Headroom talks to it through the real AWS SDK.");
    let ec2 = Ec2::start().expect("starting the stand-in for EC2");
    let s = stage.namespace("ledger").await;
    let class = s.class(ec2.class("gp2", "gp2").fixed()).await;
    s.statefulset(StatefulSet::new("books").replicas(2).template(Claim::new("data", "500Gi").class(&class)))
        .await;
    let service = ec2.service(&s).start().await;
    let pods = s.uids("pod").await;

    let resize = "kubectl headroom resize books 600Gi -n ledger";
    stage.run_against(&service, &format!("{resize} --mode pvc --dry-run")).await.failed();
    ec2.inject(&disk_of(&s, "data-books-0").await, Mishap::Cut { applied: true });
    println!("\nEC2 will carry out the first disk's ModifyVolume and lose the reply.");
    stage.run_against(&service, &format!("{resize} --ebs-type gp3 --yes")).await.ok();

    heading("Read back from EC2 and Kubernetes");
    for claim in ["data-books-0", "data-books-1"] {
        let disk = disk_of(&s, claim).await;
        let (shape, calls) = (ec2.shape(&disk), ec2.calls());
        let sent = calls.iter().filter(|call| call.modifies() && call.ids.contains(&disk)).count();
        check(&format!("{disk} got one ModifyVolume"), sent == 1);
        let now = (shape.volume_type.as_str(), shape.gib, shape.throughput);
        check("it is a gp3 of 600 GiB with the 250 MiB/s that it had as gp2", now == ("gp3", 600, Some(250)));
        check(&format!("{claim} has a capacity of 600Gi"), s.capacity(claim).await == 600 * GI);
    }
    check("every pod has the UID that it had", s.uids("pod").await == pods);
}
