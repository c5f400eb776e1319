//! The calls that are recorded. `MPI_Test` and `MPI_Iprobe` are not: programs spin on them.
//!
//! A collective's bytes are this rank's own part of the data, whatever route the library takes.

use super::wrap::wrappers;

wrappers! { done;
    Wait MPI_Send(data, count, ty, to, tag, comm)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Wait MPI_Ssend(data, count, ty, to, tag, comm)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Wait MPI_Rsend(data, count, ty, to, tag, comm)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Wait MPI_Bsend(data, count, ty, to, tag, comm)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Api MPI_Isend(data, count, ty, to, tag, comm, request)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Api MPI_Issend(data, count, ty, to, tag, comm, request)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Api MPI_Irsend(data, count, ty, to, tag, comm, request)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);
    Api MPI_Ibsend(data, count, ty, to, tag, comm, request)
        [peer = done.label(to), tag = done.label(tag)] => done.sent((count, ty), to);

    Wait MPI_Recv(data, count, ty, from, tag, comm, status)
        needs status [peer = done.source(status), tag = done.tag(status)] => done.received(status);
    Wait MPI_Mrecv(data, count, ty, message, status)
        needs status [peer = done.source(status), tag = done.tag(status)] => done.received(status);
    Api MPI_Irecv(data, count, ty, from, tag, comm, request)
        [peer = done.label(from), tag = done.label(tag),
         capacity = done.bytes((count, ty)).map_or(-1, |bytes| bytes as i64)];
    Api MPI_Imrecv(data, count, ty, message, request)
        [capacity = done.bytes((count, ty)).map_or(-1, |bytes| bytes as i64)];
    Wait MPI_Sendrecv(data, count, ty, to, tag, into, room, into_ty, from, from_tag, comm, status)
        needs status [peer = done.label(to), tag = done.label(tag), source = done.source(status)]
        => done.sent((count, ty), to).zip(done.received(status)).map(|(out, back)| out + back);
    Wait MPI_Sendrecv_replace(data, count, ty, to, tag, from, from_tag, comm, status)
        needs status [peer = done.label(to), tag = done.label(tag), source = done.source(status)]
        => done.sent((count, ty), to).zip(done.received(status)).map(|(out, back)| out + back);
    Wait MPI_Probe(from, tag, comm, status)
        needs status [peer = done.source(status), tag = done.tag(status)];
    Wait MPI_Mprobe(from, tag, comm, message, status)
        needs status [peer = done.source(status), tag = done.tag(status)];

    Api MPI_Start(request);
    Api MPI_Startall(count, requests);
    Wait MPI_Wait(request, status);
    Wait MPI_Waitall(count, requests, statuses);
    Wait MPI_Waitany(count, requests, index, status);
    Wait MPI_Waitsome(count, requests, finished, indices, statuses);

    Wait MPI_Barrier(comm);
    Api MPI_Ibarrier(comm, request);

    Wait MPI_Bcast(data, count, ty, root, comm)
        [root = done.label(root)] => done.rooted(root, || done.bytes((count, ty)));
    Api MPI_Ibcast(data, count, ty, root, comm, request)
        [root = done.label(root)] => done.rooted(root, || done.bytes((count, ty)));

    Wait MPI_Reduce(data, into, count, ty, op, root, comm)
        [root = done.label(root)] => done.rooted(root, || done.bytes((count, ty)));
    Api MPI_Ireduce(data, into, count, ty, op, root, comm, request)
        [root = done.label(root)] => done.rooted(root, || done.bytes((count, ty)));

    Wait MPI_Allreduce(data, into, count, ty, op, comm) => done.bytes((count, ty));
    Api MPI_Iallreduce(data, into, count, ty, op, comm, request) => done.bytes((count, ty));

    Wait MPI_Scan(data, into, count, ty, op, comm) => done.bytes((count, ty));
    Api MPI_Iscan(data, into, count, ty, op, comm, request) => done.bytes((count, ty));

    Wait MPI_Exscan(data, into, count, ty, op, comm) => done.bytes((count, ty));
    Api MPI_Iexscan(data, into, count, ty, op, comm, request) => done.bytes((count, ty));

    Wait MPI_Reduce_scatter(data, into, counts, ty, op, comm)
        => done.scattered((counts, ty), comm);
    Api MPI_Ireduce_scatter(data, into, counts, ty, op, comm, request)
        => done.scattered((counts, ty), comm);

    Wait MPI_Reduce_scatter_block(data, into, count, ty, op, comm)
        => done.scattered_evenly((count, ty), comm);
    Api MPI_Ireduce_scatter_block(data, into, count, ty, op, comm, request)
        => done.scattered_evenly((count, ty), comm);

    Wait MPI_Gather(data, count, ty, into, room, into_ty, root, comm)
        [root = done.label(root)]
        => done.rooted(root, || done.share(data, (count, ty), (room, into_ty)));
    Api MPI_Igather(data, count, ty, into, room, into_ty, root, comm, request)
        [root = done.label(root)]
        => done.rooted(root, || done.share(data, (count, ty), (room, into_ty)));

    Wait MPI_Gatherv(data, count, ty, into, rooms, places, into_ty, root, comm)
        [root = done.label(root)]
        => done.rooted(root, || done.share_of(data, (count, ty), (rooms, into_ty), comm));
    Api MPI_Igatherv(data, count, ty, into, rooms, places, into_ty, root, comm, request)
        [root = done.label(root)]
        => done.rooted(root, || done.share_of(data, (count, ty), (rooms, into_ty), comm));

    Wait MPI_Scatter(data, count, ty, into, room, into_ty, root, comm)
        [root = done.label(root)]
        => done.rooted(root, || done.share(into, (room, into_ty), (count, ty)));
    Api MPI_Iscatter(data, count, ty, into, room, into_ty, root, comm, request)
        [root = done.label(root)]
        => done.rooted(root, || done.share(into, (room, into_ty), (count, ty)));

    Wait MPI_Scatterv(data, counts, places, ty, into, room, into_ty, root, comm)
        [root = done.label(root)]
        => done.rooted(root, || done.share_of(into, (room, into_ty), (counts, ty), comm));
    Api MPI_Iscatterv(data, counts, places, ty, into, room, into_ty, root, comm, request)
        [root = done.label(root)]
        => done.rooted(root, || done.share_of(into, (room, into_ty), (counts, ty), comm));

    Wait MPI_Allgather(data, count, ty, into, room, into_ty, comm)
        => done.share(data, (count, ty), (room, into_ty));
    Api MPI_Iallgather(data, count, ty, into, room, into_ty, comm, request)
        => done.share(data, (count, ty), (room, into_ty));

    Wait MPI_Allgatherv(data, count, ty, into, rooms, places, into_ty, comm)
        => done.share_of(data, (count, ty), (rooms, into_ty), comm);
    Api MPI_Iallgatherv(data, count, ty, into, rooms, places, into_ty, comm, request)
        => done.share_of(data, (count, ty), (rooms, into_ty), comm);

    Wait MPI_Alltoall(data, count, ty, into, room, into_ty, comm)
        => done.shares(data, (count, ty), (room, into_ty), comm);
    Api MPI_Ialltoall(data, count, ty, into, room, into_ty, comm, request)
        => done.shares(data, (count, ty), (room, into_ty), comm);

    Wait MPI_Alltoallv(data, counts, places, ty, into, rooms, at, into_ty, comm)
        => done.shares_of(data, (counts, ty), (rooms, into_ty), comm);
    Api MPI_Ialltoallv(data, counts, places, ty, into, rooms, at, into_ty, comm, request)
        => done.shares_of(data, (counts, ty), (rooms, into_ty), comm);

    Wait MPI_Alltoallw(data, counts, places, tys, into, rooms, at, into_tys, comm)
        => done.mixed(data, (counts, tys), (rooms, into_tys), comm);
    Api MPI_Ialltoallw(data, counts, places, tys, into, rooms, at, into_tys, comm, request)
        => done.mixed(data, (counts, tys), (rooms, into_tys), comm);
}
