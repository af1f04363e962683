FROM localhost/loopyard-test:1
RUN echo hidden >/root/note && chmod 600 /root/note
