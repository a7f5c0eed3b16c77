"""Written traces with something of everything, for the pictures and the exports."""
from support.written_scans import LOST_ROOT, SESSION, Blocks, Holder, scan, variable
from support.written_trace import (COUNTERS, CPU, CUT, ENTRY, EXIT, HEAP, KMEM, MS, OFF_CPU, SECOND,
                                   TIMER, Frame, Trace, kernel)

MARKUP = '</script><img src=x onerror="window.broken=1"><script>window.broken=1</script>]]>&lt;{}'
HOSTILE = b"=" + MARKUP.encode() + b"<!--\x1b[2J\xe2\x80\xae\xff\xef\xbf\xbf,'\n\\"
ESCAPED = f"={MARKUP}<!--\\x1b[2J\\xe2\\x80\\xae\\xff\uffff,'\\x0a\\"
REMEMBER = Frame("handle", address=0x1234, build_id="c0ffee", module="/nowhere/libcache.so",
                 lines=(("remember", "/src/cache.h", 41), ("handle", "/src/server.c", 88)))


def server(path, **header):
    """Leaks 100 KiB steadily, keeps 300 KiB from the start, and has a spike of 1 MiB."""
    trace = Trace(sources=HEAP | CPU | COUNTERS, counters=["wall-time", "page-faults"], **header)
    app = trace.process(100, "server")
    worker = app.thread(101, "worker")
    app.alloc(0, 0x10, 300 * 1024, "main;warm_up")
    app.alloc(0, 0x20, 3, [CUT, "tiny_parent", "tiny_child"])
    for step in range(1, 101):
        time = step * 10 * MS
        app.alloc(time, 0x100000 + step * 1024, 1024, ["main", "serve", REMEMBER])
        app.alloc(time, 0x30, 1 << 20 if step == 50 else 64, "main;serve;scratch")
        app.free(time, 0x30)
        app.rss(time, (2 << 20) + step * 4096)
        app.sample(time, ["main", "serve", *(["parse"] if step <= 75 else kernel("sys_read"))])
        if step in (10, 11, 90):
            worker.sample(time, [] if step == 90 else "work")
        if step % 25 == 0:
            app.counters(time, ENTRY, [time, 7], "user:parse")
            app.counters(time + MS, EXIT, [time + MS, 10], "user:parse")
            app.counters(time + MS, TIMER, [time + MS, step * 10])
    app.exit(SECOND + MS)
    return trace.write(path)


ALLOCATE = Frame("std::allocator<char>::allocate(unsigned long)", address=0x2000)
PUSH = Frame("std::vector<char>::push_back(char)", address=0x2100)
OPEN_SESSION = Frame("open_session", address=0x3000, module="/nowhere/libauth.so",
                     lines=(("open_session", "/src/auth/session.cpp", 12),))


def shop(path):
    """Ten seconds of two processes. At 6 s, a thread of the first takes memory and a CPU."""
    trace = Trace(sources=HEAP | CPU | OFF_CPU)
    shop, mailer = trace.process(100, "shop"), trace.process(200, "mailer")
    exporter = shop.thread(101, "exporter")
    sessions = Blocks(1 << 32, 100, 2048, ["main", "handle", OPEN_SESSION, PUSH, ALLOCATE])
    audits = Blocks(2 << 32, 100, 512, ["main", "handle", "audit", PUSH, ALLOCATE])
    mailer.alloc(0, 0x10, 30 * 1024, "main;load_templates")
    for step in range(100):
        time = (step * 100 + 50) * MS
        for blocks in (sessions, audits):
            shop.alloc(time, blocks.address + step * blocks.size, blocks.size, blocks.stack)
        shop.sample(time, ["main", "handle", "free" if step % 4 else "free_list"])
        mailer.sample(time, "main;send;free", MS)
        for process in (shop, mailer):
            process.rss(time, 4 << 20)
        if step == 60:
            exporter.wait(0, time, "start;sleep_until_due")
            exporter.alloc(time, 0x20, 8 << 20, "start;export_orders")
            exporter.free(time + 1, 0x20)
            exporter.sample(time + 1, "start;export_orders;compress", 90 * MS)
        if step == 61:
            shop.wait(time - 90 * MS, time, "main;handle;lock_orders")
    scan(shop, 10 * SECOND, {variable("sessions"): [Holder(sessions, type=SESSION)],
                             LOST_ROOT: [Holder(audits)]})
    return trace.write(path)


def hostile(path, name=HOSTILE):
    """Every kind of name is `name`."""
    trace = Trace(sources=HEAP | KMEM | CPU | COUNTERS, host=name, command=name, cpu_event=name,
                  counters=name, unavailable_counters=name, kernel=name, heap_method=name)
    app = trace.process(100, name)
    stack = [Frame("", name), Frame(name, name, lines=((name, name, 1),))]
    app.alloc(1, 0x10, 5, stack)
    app.alloc(2, 0x10, 5, stack, kind="slab_alloc", label=name)
    app.sample(3, stack)
    for phase in (ENTRY, EXIT, TIMER):
        app.counters(4, phase, [phase], name)
    trace.gap(4, 5, name, sources=0xffff)
    trace.note(5, name, sources=0xffff)
    app.exec(6, name).alloc(6, 0x10, 5, stack)
    trace.process(200, name).alloc(7, 0x10, 5, stack)
    return trace.write(path)
