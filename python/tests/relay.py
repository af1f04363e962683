"""One address for whichever coordinator leads, on a network that can fail."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Connection)
        self.port = self.server_address[1]
        # The port that new connections are passed on to.
        self.target = None
        # While set, what servers send is lost.
        self.loses_answers = False
        # If set, a connection is cut once it has carried so many bytes of answers.
        self.cut_after = None
        self.cuts = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as coordinator:
            for end in (self.request, coordinator):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.carry(self.request, coordinator)

    def carry(self, client, coordinator):
        relay = self.server
        answered = 0
        while relay.cut_after is None or answered < relay.cut_after:
            source = select.select([client, coordinator], [], [])[0][0]
            data = source.recv(1 << 16)
            if not data:
                return
            if source is client:
                coordinator.sendall(data)
            elif not relay.loses_answers:
                client.sendall(data)
                answered += len(data)
        relay.cuts += 1
