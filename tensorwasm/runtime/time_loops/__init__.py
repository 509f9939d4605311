"""Runs a call's repeating requests on the device alone, with one launch for each and no wait between them.

periods     notices that the requests repeat
chaining    links an entry that serves a request and then runs the serial code on to the next
replayer    records how the host serves requests, and hands a period of them to the device
"""
